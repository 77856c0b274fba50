#include "journal/memory/layout.h"

#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <thread>

#include "base/text.h"
#include "journal/core/clock.h"
#include "journal/core/crossing.h"
#include "journal/core/input.h"
#include "journal/core/replayer.h"
#include "journal/memory/addresses.h"
#include "journal/memory/heaps.h"
#include "journal/memory/lazy_binding.h"
#include "journal/memory/plugs.h"

// Calls `function` as the outermost frame of the stack below `top`, with nothing in the registers.
extern "C" [[noreturn]] void mpirr_restart_stack(uintptr_t top, void (*function)());
__asm__(R"(
  .pushsection .text
  .type mpirr_restart_stack, @function
mpirr_restart_stack:
  .cfi_startproc
  .cfi_undefined %rip
  mov %rdi, %rsp
  .irp register, ebx, ebp, r12d, r13d, r14d, r15d
  xor %\register, %\register
  .endr
  call *%rsi
  .cfi_endproc
  .size mpirr_restart_stack, . - mpirr_restart_stack
  .popsection
)");

namespace mpirr::journal {
namespace {

constexpr uintptr_t kTebibyte = uintptr_t{1} << 40;
// How much longer a replay's environment may be.
constexpr uintptr_t kStackSlack = 32 << 10;

// From the libraries down, and far enough from them for the kernel to have room. The MPI library of a replay stays out
// of the ranges that the recorded one used, where the memory is that it gave to the program.
struct Ranges {
  explicit Ranges(uintptr_t libraries) : top(libraries & -kTebibyte) {}

  [[nodiscard]] Span below(uintptr_t distance, uintptr_t size) const {
    return {top - (distance + size) * kTebibyte, size * kTebibyte};
  }
  [[nodiscard]] Span recorded_mappings() const { return below(0, 1); }
  [[nodiscard]] Span late_libraries() const { return below(3, 1); }
  [[nodiscard]] Span program_mappings() const { return below(4, 8); }
  [[nodiscard]] Span recorded_blocks() const { return below(12, 2); }
  [[nodiscard]] Span replay_blocks() const { return below(14, 2); }

  uintptr_t top;
};

Ranges ranges() { return Ranges(_r_debug.r_ldbase); }

constinit bool are_addresses_kept = false;
constinit const char* address_obstacle = "the program is built for gprof";  // Which defines __gmon_start__ itself.
constinit uintptr_t stack_top = 0;
constinit char** placed_arguments = nullptr;
constinit Plugs recorded_mapping_plugs;
constinit bool holds_recorded_blocks = false;
constinit Plugs loader_plugs;
constinit CountedMutex loader_plugs_mutex;

uint64_t& stack_guard() {
  constexpr size_t kOffset = 0x28;  // As the ABI has it.
  return *reinterpret_cast<uint64_t*>(static_cast<char*>(__builtin_thread_pointer()) + kOffset);
}

// Since 2.34, glibc writes a random key into each block that it caches, for a use after free to find.
void fix_key_of_freed_blocks() {
  auto* const block = static_cast<volatile uint64_t*>(MPIRR_LIBC(malloc)(2 * sizeof(uint64_t)));
  block[1] = 0;
  MPIRR_LIBC(free)(const_cast<uint64_t*>(block));
  const uint64_t key = block[1];
  const LoadedModule libc = module_holding(reinterpret_cast<void*>(MPIRR_LIBC(malloc)));
  const std::span data(reinterpret_cast<uint64_t*>(libc.read_only_data.end & -8),
                       reinterpret_cast<uint64_t*>(libc.range.end & -8));
  if (key >> 47 == 0 || libc.read_only_data.end == 0 || std::ranges::count(data, key) != 1) return;
  block[1] = *std::ranges::find(data, key) = 0x6b65795f6d706972;
}

void say_addresses_differ(std::string_view cause) {
  runtime.replayer->progress().has_lost_addresses = 1;
  if (is_news("addresses")) warn_replay(fmt::format("addresses differ from the recording: {}", cause));
}

const char* start_keeping_addresses(bool is_alone) {
  if ((personality(UINT32_MAX) & ADDR_NO_RANDOMIZE) == 0) return "the system does not let address randomisation be off";
  if (!separate_heaps(ranges().program_mappings(), is_alone ? ranges().replay_blocks() : ranges().recorded_blocks())) {
    return "the program's allocator is not glibc's";
  }
  are_addresses_kept = true;
  fix_key_of_freed_blocks();
  bind_lazily_aside();
  return "";
}

struct ProgramStart {
  int (*start)(void*, int, char**, void*, void*, void*, void*);
  void* main;
  int count;
  std::array<void*, 4> rest;
} program_start;

void start_program() {
  // The first clears the registers. The second sets the flag that any arithmetic would, the MPI library's included.
  run_aside([] { return 0; });
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x20);
  const auto& [start, main, count, rest] = program_start;
  start(main, count, placed_arguments, rest[0], rest[1], rest[2], rest[3]);
}

}  // namespace

bool keeps_addresses() { return are_addresses_kept; }

// Of the frames that are active, which are the loader's and our hook's, none checks the guard.
__attribute__((no_stack_protector)) void lay_out_memory() {
  const Unnoticed unnoticed;
  const Settings& settings = own_settings();
  const bool is_replay = !settings.scratch.empty();
  if (!settings.keeps_addresses || (is_replay && (settings.is_child || executable_path() != settings.executable)))
    return;
  address_obstacle = start_keeping_addresses(is_replay && !settings.is_rerun());
  if (are_addresses_kept && is_replay) stack_guard() = settings.stack_guard;
}

void keep_recorded_ranges_free() {
  if (!are_addresses_kept || own_settings().scratch.empty() || own_settings().is_rerun()) return;
  const Unnoticed unnoticed;
  recorded_mapping_plugs.fill_down_to(ranges().recorded_mappings().begin);
  const Span blocks = ranges().recorded_blocks();
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  holds_recorded_blocks = mmap(blocks.pointer(), blocks.size, PROT_NONE, kFlags, -1, 0) == blocks.pointer();
}

format::Layout layout_for_replay() {
  if (!own_settings().keeps_addresses) return {};
  if (!are_addresses_kept) return {.obstacle = address_obstacle};
  stack_top = (reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - kStackSlack) & -kPageSize;
  return {.stack_top = stack_top, .stack_guard = stack_guard()};
}

char** place_strings(const format::ProcessImage& process) {
  if (!are_addresses_kept) {
    if (own_settings().keeps_addresses && runtime.replay != nullptr) say_addresses_differ(address_obstacle);
    return nullptr;
  }
  stack_top = process.layout.stack_top;
  current_thread.next_heap_check = 1;
  // As the kernel lays them out: both lists end in null, and an empty auxiliary vector follows.
  const size_t words = process.arguments.size() + process.environment.size() + 4;
  size_t size = words * sizeof(char*);
  for (const auto* list : {&process.arguments, &process.environment}) {
    for (const std::string& text : *list) size += text.size() + 1;
  }
  placed_arguments = static_cast<char**>(map_for_program(size));
  if (placed_arguments == nullptr) return nullptr;
  char** entry = placed_arguments;
  char* next = reinterpret_cast<char*>(entry + words);
  for (const auto* list : {&process.arguments, &process.environment}) {
    for (const std::string& text : *list) next = stpcpy(*entry++ = next, text.c_str()) + 1;
    ++entry;
  }
  return placed_arguments + process.arguments.size() + 1;
}

// main starts at a fixed depth, on pages that no constructor has used.
MPIRR_INTERPOSE(int, __libc_start_main, (void* main, int count, char** arguments, void* a, void* b, void* c, void* d)) {
  const auto start = MPIRR_NEXT(__libc_start_main);
  if (placed_arguments == nullptr) return start(main, count, arguments, a, b, c, d);
  {
    const Unnoticed unnoticed;
    if (const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)); stack_top > here - kPageSize) {
      say_addresses_differ("the replay's environment is too long");
      stack_top = (here - kStackSlack) & -kPageSize;
    }
    rlimit limit{};
    getrlimit(RLIMIT_STACK, &limit);
    make_side_stack(stack_top, std::min<uintptr_t>(limit.rlim_cur, kTebibyte));
  }
  constexpr size_t kMostUsedStack = 64 << 20;  // The kernel leaves twice that free.
  MPIRR_LIBC(madvise)(reinterpret_cast<void*>(stack_top - kMostUsedStack), kMostUsedStack, MADV_DONTNEED);
  errno = 0;
  program_start = {start, main, count, {a, b, c, d}};
  mpirr_restart_stack(stack_top, start_program);
}

void steer_loader() {
  if (!are_addresses_kept) return;
  const Unnoticed unnoticed;
  const std::lock_guard lock(loader_plugs_mutex);
  loader_plugs.fill_down_to(ranges().late_libraries().end());
  is_steering_loader = !loader_plugs.empty();
}

void stop_steering_loader() {
  if (!is_steering_loader.exchange(false)) return;
  const Unnoticed unnoticed;
  const std::lock_guard lock(loader_plugs_mutex);
  loader_plugs.pull();
}

void check_address_of(const format::Module& module) {
  if (!are_addresses_kept || runtime.replayer == nullptr) return;
  static const auto* const recorded = new auto(read_or_stop([] { return runtime.replayer->journal().modules(); }));
  bool was_elsewhere = false;
  for (const format::Module& each : *recorded) {
    if (file_name(each.path) != file_name(module.path)) continue;
    if (each.load_address == module.load_address) return;
    was_elsewhere = true;
  }
  if (was_elsewhere && is_news("library addresses")) {
    runtime.replayer->progress().has_lost_addresses = 1;
    warn_replay(fmt::format("{} lies at another address than it did, as other libraries may", file_name(module.path)));
  }
}

// Each of the first calls is due, and then ever fewer. A rank that waits must not fill its journal.
[[gnu::noinline]] void check_heap() {
  constexpr uint64_t kEarlyCalls = 256;
  constexpr uint64_t kLeastGapNs = 100'000'000;
  static constinit int64_t noted_trace = 0;
  static constinit uint64_t noted_ns = 0;
  const uint64_t calls = current_thread.signals.place.calls;
  current_thread.next_heap_check = calls + std::clamp<uint64_t>(calls / 16, 1, 256);
  const InputRequest request{.kind = InputKind::kMachine, .function = "heap", .is_optional = true};
  // libc takes other paths once there has been a thread, which an MPI library without peers may not need.
  const auto trace = static_cast<int64_t>(heap_trace() >> 36 << 1) + (has_had_threads() ? 1 : 0);
  if (runtime.mode == Mode::kReplay) {
    const auto answer = serve_input(request);
    const Unnoticed unnoticed;
    if (answer && answer->result % 2 > trace % 2) std::thread([] {}).join();
    if (answer && answer->result / 2 != trace / 2)
      say_addresses_differ("the program has been given other blocks of memory");
  } else if (noted_trace != trace && (calls < kEarlyCalls || now_ns() - noted_ns >= kLeastGapNs)) {
    noted_trace = trace;
    noted_ns = now_ns();
    record_input(request, trace);
  }
}

bool claim_recorded_range(void* address, size_t size) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  const Span pages{begin & -kPageSize, round_up(begin + size, kPageSize) - (begin & -kPageSize)};
  const Span blocks = ranges().recorded_blocks();
  const bool is_block = holds_recorded_blocks && blocks.holds(address) && size <= blocks.end() - begin;
  return size <= kTebibyte && (is_block || recorded_mapping_plugs.cover(pages)) && keeps_addresses() &&
         mprotect(pages.pointer(), pages.size, PROT_READ | PROT_WRITE) == 0;
}

void release_recorded_range(void* address, size_t size) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  const uintptr_t first = std::min(round_up(begin, kPageSize), begin + size);
  const uintptr_t last = std::max((begin + size) & -kPageSize, first);
  std::memset(address, 0, first - begin);
  std::memset(reinterpret_cast<void*>(last), 0, begin + size - last);
  if (last > first) madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
}

}  // namespace mpirr::journal
