#include "journal/stacks/capture.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/compile.h>
#include <link.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#include <array>
#include <atomic>
#include <climits>
#include <csetjmp>
#include <cstring>
#include <span>

#include "format/journal_encoding.h"
#include "format/stacks_format.h"
#include "journal/core/modules.h"
#include "journal/core/python.h"
#include "journal/stacks/signals.h"

namespace mpirr::journal::stacks {
namespace {

constexpr size_t kLongestFrameLine = PATH_MAX + 256;
constexpr size_t kLongestBuildId = 64;
// What libgcc's unwinder needs, with a wide margin.
constexpr size_t kUnwinderStackSize = 4096;

std::array<char, PATH_MAX> stacks_path;
std::array<char, PATH_MAX> executable_path;

// One thread captures at a time, in static memory, since a signal stack may be tiny. FMT_COMPILE spares it too.
std::atomic<long> capturing_thread;
std::array<char, 64 << 10> stack_text;
char* lines_end;  // Of the whole ones.
size_t frame_count;
sigjmp_buf abandon_unwinding;

struct LoadedModule {
  const ElfW(Ehdr) * header = nullptr;
  const link_map* map = nullptr;
};

LoadedModule module_at(uintptr_t address) {
#if __GLIBC_PREREQ(2, 35)
  dl_find_object found{};
  if (_dl_find_object(reinterpret_cast<void*>(address), &found) != 0) return {};
  return {static_cast<const ElfW(Ehdr)*>(found.dlfo_map_start), found.dlfo_link_map};
#else
  // This takes the loader's lock, as the unwinder itself does before glibc 2.35.
  Dl_info found{};
  void* map = nullptr;
  if (dladdr1(reinterpret_cast<void*>(address), &found, &map, RTLD_DL_LINKMAP) == 0) return {};
  return {static_cast<const ElfW(Ehdr)*>(found.dli_fbase), static_cast<const link_map*>(map)};
#endif
}

format::Bytes loaded_build_id(const LoadedModule& module) {
  if (std::memcmp(module.header->e_ident, ELFMAG, SELFMAG) != 0) return {};
  const auto* table = reinterpret_cast<const char*>(module.header) + module.header->e_phoff;
  const format::Bytes id =
      build_id_among({reinterpret_cast<const ElfW(Phdr)*>(table), module.header->e_phnum}, module.map->l_addr);
  return id.size() <= kLongestBuildId ? id : format::Bytes();
}

void add_frame(uintptr_t address) {
  const LoadedModule module = module_at(address);
  format::Bytes build_id;
  std::string_view path = format::kStackUnknownWord;
  if (module.map != nullptr) {
    address -= module.map->l_addr;
    build_id = loaded_build_id(module);
    const char* name = *module.map->l_name != '\0' ? module.map->l_name : executable_path.data();
    if (*name != '\0' && std::strchr(name, '\n') == nullptr) path = name;
  }
  char* end = fmt::format_to(lines_end, FMT_COMPILE("{} {:x} "), format::kStackFrameWord, address);
  for (const std::byte byte : build_id) end = fmt::format_to(end, FMT_COMPILE("{:02x}"), static_cast<unsigned>(byte));
  lines_end = fmt::format_to(end, FMT_COMPILE("{} {}\n"), build_id.empty() ? format::kStackUnknownWord : "",
                             path.substr(0, PATH_MAX));
  ++frame_count;
}

struct Walk {
  uintptr_t interrupted;
  bool past_handler = false;
};

_Unwind_Reason_Code add_caller(_Unwind_Context* frame, void* argument) {
  Walk& walk = *static_cast<Walk*>(argument);
  int is_interrupted = 0;
  const uintptr_t address = _Unwind_GetIPInfo(frame, &is_interrupted);
  if (!walk.past_handler) {
    walk.past_handler = is_interrupted != 0 && address == walk.interrupted;
    return _URC_NO_REASON;
  }
  const bool is_full = frame_count == format::kMostSavedFrames || lines_end > stack_text.end() - 2 * kLongestFrameLine;
  if (address == 0 || is_full) return _URC_END_OF_STACK;
  add_frame(is_interrupted != 0 ? address : address - 1);
  return is_in_interpreter(address) && PythonFrames().next() ? _URC_END_OF_STACK : _URC_NO_REASON;
}

bool has_room_to_unwind() {
  stack_t stack{};
  if (sigaltstack(nullptr, &stack) != 0 || (stack.ss_flags & SS_ONSTACK) == 0) return true;
  return reinterpret_cast<uintptr_t>(&stack) - reinterpret_cast<uintptr_t>(stack.ss_sp) >= kUnwinderStackSize;
}

void add_frames(const ucontext_t* context) {
  Walk walk{.interrupted = context != nullptr ? static_cast<uintptr_t>(context->uc_mcontext.gregs[REG_RIP]) : 0,
            .past_handler = context == nullptr};
  if (context == nullptr) return void(_Unwind_Backtrace(add_caller, &walk));
  add_frame(walk.interrupted);
  // A call through a bad pointer leaves nothing to unwind by, but its return address is on top of the stack.
  if (module_at(walk.interrupted).map == nullptr) {
    const uintptr_t caller = *reinterpret_cast<const uintptr_t*>(context->uc_mcontext.gregs[REG_RSP]) - 1;
    if (module_at(caller).map != nullptr) add_frame(caller);
    return;
  }
  if (has_room_to_unwind()) _Unwind_Backtrace(add_caller, &walk);
}

void add_script_frames() {
  static PythonFrames::Text file;
  static PythonFrames::Text function;
  for (PythonFrames frames; lines_end < stack_text.end() - 2 * kLongestFrameLine && frames.next();) {
    const std::string_view name = frames.function(function);
    std::ranges::replace(function, ' ', '_');
    lines_end = fmt::format_to(lines_end, FMT_COMPILE("{} {} {} {}\n"), format::kStackScriptWord, frames.line(), name,
                               frames.file(file));
  }
}

// glibc waits for a mutex with FUTEX_WAIT for the value 2, on its first word.
void add_mutex_owner(const ucontext_t& context) {
  const auto& registers = context.uc_mcontext.gregs;
  if (registers[REG_RSI] != FUTEX_WAIT_PRIVATE || registers[REG_RDX] != 2) return;
  const int owner = reinterpret_cast<const pthread_mutex_t*>(registers[REG_RDI])->__data.__owner;
  lines_end = fmt::format_to(lines_end, FMT_COMPILE("{} {}\n"), format::kStackMutexWord, owner);
}

void on_fault_while_unwinding(int signal, siginfo_t* info, void* /*context*/) {
  if (capturing_thread == own_thread()) siglongjmp(abandon_unwinding, 1);
  // Another thread's signal comes again, until its own handler is back.
  deliver_again(signal, *info);
  sched_yield();
}

// The unwinder follows whatever a corrupt stack holds. Its fault must not replace the signal that the rank got.
void add_frames_guarded(const ucontext_t* context) {
  constexpr std::array kFaults = {SIGSEGV, SIGBUS};
  static std::array<struct sigaction, kFaults.size()> displaced;
  struct sigaction guard {};
  guard.sa_sigaction = on_fault_while_unwinding;
  guard.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigset_t faults;
  sigemptyset(&faults);
  for (size_t i = 0; i < kFaults.size(); ++i) {
    __sigaction(kFaults[i], &guard, &displaced[i]);
    sigaddset(&faults, kFaults[i]);
  }
  if (sigsetjmp(abandon_unwinding, 1) == 0) {
    pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
    add_frames(context);
    add_script_frames();
    if (context != nullptr) add_mutex_owner(*context);
  }
  for (size_t i = 0; i < kFaults.size(); ++i) __sigaction(kFaults[i], &displaced[i], nullptr);
}

}  // namespace

bool prepare_capture(std::string_view rank_directory) {
  syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", executable_path.data(), executable_path.size() - 1);
  return fmt::format_to_n(stacks_path.data(), PATH_MAX - 1, "{}/{}", rank_directory, format::kStacksName).size <
         PATH_MAX;
}

// System calls are made directly, since the journal interposes libc's and would take them for the program's.
void save_stack(int signal, const ucontext_t* context) {
  const Unnoticed unnoticed;
  timespec now{};
  syscall(SYS_clock_gettime, CLOCK_REALTIME, &now);
  sigset_t all;
  sigset_t mask;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &mask);
  const long thread = own_thread();
  for (long none = 0; !capturing_thread.compare_exchange_strong(none, thread); none = 0) {
    constexpr timespec kMoment{.tv_nsec = 200'000};
    syscall(SYS_nanosleep, &kMoment, nullptr);
  }

  lines_end = fmt::format_to(stack_text.data(), FMT_COMPILE("{} {} {} {} {}\n"), format::kStackBeginWord, own_process(),
                             thread, signal, now.tv_sec * 1'000'000'000 + now.tv_nsec);
  frame_count = 0;
  add_frames_guarded(context);
  lines_end = fmt::format_to(lines_end, FMT_COMPILE("{} {}\n"), format::kStackEndWord, thread);
  append_to_file(stacks_path.data(), {stack_text.data(), lines_end});

  capturing_thread = 0;
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
}

void save_words(std::string_view speaker, std::string_view text) {
  constexpr size_t kMostBytes = 256 << 10;
  static constinit std::atomic<size_t> saved_bytes;
  if (stacks_path[0] == '\0' || (saved_bytes += text.size()) > kMostBytes) return;
  const ErrnoKeeper keeper;
  timespec now{};
  syscall(SYS_clock_gettime, CLOCK_REALTIME, &now);
  for (std::array<char, 512> line{}; !text.empty();) {
    char* out = fmt::format_to(line.data(), FMT_COMPILE("{} {} {} "), speaker, own_process(),
                               now.tv_sec * 1'000'000'000 + now.tv_nsec);
    const std::string_view piece = text.substr(0, line.end() - out - 1);
    out = std::replace_copy(piece.begin(), piece.end(), out, '\n', '\0');
    *out++ = '\n';
    append_to_file(stacks_path.data(), {line.data(), out});
    text.remove_prefix(piece.size());
  }
}

void save_signal_line(std::string_view word, int signal, uint64_t call) {
  const ErrnoKeeper keeper;
  std::array<char, 80> line{};
  char* const end = fmt::format_to(line.data(), FMT_COMPILE("{} {} {} {}\n"), word, own_process(), signal, call);
  append_to_file(stacks_path.data(), {line.data(), end});
}

}  // namespace mpirr::journal::stacks
