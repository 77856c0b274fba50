#include "journal/cycles/reading.h"

#include <cpuid.h>
#include <x86intrin.h>

#include "base/error.h"
#include "base/text.h"
#include "format/journal_reader.h"
#include "format/layout.h"
#include "journal/core/input.h"
#include "journal/core/recorder.h"
#include "journal/core/rr_footholds.h"
#include "journal/cycles/memory.h"
#include "journal/cycles/traps.h"
#include "journal/signals/safe_point.h"
#include "journal/stacks/signals.h"

namespace mpirr::journal::cycles {
namespace {

struct Reading {
  uint64_t cycles = 0;
  uint64_t processor = 0;  // What rdtscp leaves in ecx.
};

struct PacedReading {
  Pace pace;
  uint64_t processor = 0;
};

// rr stops the rank at each rdtscp, and at each rdtsc that it cannot patch, as it can this one. It keeps a rank on one
// processor.
Reading read_counter(bool is_ordered) {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local std::optional<unsigned> processor;
  if (is_ordered && (!processor || !runs_under_rr())) {
    const uint64_t cycles = __rdtscp(&processor.emplace());
    return {cycles, *processor};
  }
  uint64_t low = 0, high = 0;
  __asm__ volatile("rdtsc; shl $32, %%rdx" : "=a"(low), "=d"(high) : : "cc");
  return {high | low, is_ordered ? *processor : 0};
}

Reading at_pace(const PacedReading& paced) {
  return {static_cast<uint64_t>(keep_pace(kCycleClock, paced.pace)), paced.processor};
}

Reading record(const InputRequest& request, bool is_ordered) {
  WaitWatch& watch = current_thread.watch;
  watch.leave_program();
  Reading reading = read_counter(is_ordered);
  if (const auto pace = find_pace(kCycleClock, static_cast<int64_t>(reading.cycles))) {
    const PacedReading paced{*pace, reading.processor};
    reading = at_pace(paced);
    record_input(request, kPacedResult, format::bytes_of(paced));
  } else {
    record_input(request, 0, format::bytes_of(reading));
  }
  mind_cost_of_traps();
  watch.return_from_poll(false);
  return reading;
}

template <typename Value>
Value data_of(const InputAnswer& answer) {
  Value value;
  answer.deliver(std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

constexpr size_t kMostEarlyReadings = 1000;
constexpr InputRequest kEarlyRequest{.kind = InputKind::kClock, .function = "early rdtsc", .is_optional = true};

struct EarlyReadings {
  std::vector<Reading> kept;
  size_t taken = 0;
  uint64_t lead = 0;  // In a replay: of the last kept one, over the live counter.
};
constinit EarlyReadings* early = nullptr;

// The replayer is yet to be made, and will report any damage.
std::vector<Reading> read_early_readings() try {
  const format::JournalReader journal(own_settings().rank_directory + '/' + std::string(format::kJournalName));
  format::RecordCursor cursor(journal, format::kFirstRecordOffset, 0);
  std::vector<Reading> readings;
  while (const format::JournalRecord* record = cursor.next()) {
    const std::string& head = record->head;
    if (head.size() < sizeof(Reading) || describe_input(head) != kEarlyRequest.function) break;
    readings.push_back(load<Reading>(reinterpret_cast<uintptr_t>(&head[head.size() - sizeof(Reading)])));
  }
  return readings;
} catch (const Error&) {
  return {};
}

Reading take_early_reading(bool is_ordered) {
  const Unnoticed unnoticed;
  const bool is_replay = !own_settings().scratch.empty();
  if (early == nullptr) early = new EarlyReadings{is_replay ? read_early_readings() : std::vector<Reading>()};
  const Reading live = read_counter(is_ordered);
  if (!is_replay && early->taken < kMostEarlyReadings) early->kept.push_back(live);
  const size_t index = early->taken++;
  if (index >= early->kept.size()) return {live.cycles + early->lead, live.processor};
  early->lead = early->kept[index].cycles - live.cycles;
  return early->kept[index];
}

Reading take_input_reading(bool is_ordered) {
  const InputRequest request{InputKind::kClock, is_ordered ? "rdtscp" : "rdtsc"};
  const Mode mode = input_mode();
  if (mode == Mode::kRecord) return record(request, is_ordered);
  const auto answer = mode == Mode::kReplay ? serve_input(request) : std::nullopt;
  if (!answer) return read_counter(is_ordered);
  return answer->result == kPacedResult ? at_pace(data_of<PacedReading>(*answer)) : data_of<Reading>(*answer);
}

Reading take_reading(bool is_ordered) {
  ThreadState& thread = current_thread;
  if (!runtime.started && !thread.is_librarys() && stacks::is_main_thread()) return take_early_reading(is_ordered);
  const SafePoint point;
  // Before MPI_Init, a dlopen hides the inputs of all constructors. But this code is known to be the program's.
  const int loading = std::exchange(thread.loading, thread.runs_library_constructor ? thread.loading : 0);
  const Reading reading = take_input_reading(is_ordered);
  thread.loading = loading;
  return reading;
}

}  // namespace

// `rcx` is null for rdtsc.
extern "C" [[gnu::used]] uint64_t mpirr_take_cycles(uint64_t* rcx) {
  const Reading reading = take_reading(rcx != nullptr);
  if (rcx != nullptr) *rcx = reading.processor;
  return reading.cycles;
}

void journal_early_readings() {
  if (early == nullptr || input_mode() < Mode::kRecord) return;
  for (const Reading& reading : early->kept) {
    input_mode() == Mode::kReplay ? void(serve_input(kEarlyRequest))
                                  : void(record_input(kEarlyRequest, 0, format::bytes_of(reading)));
  }
  if (input_mode() != Mode::kRecord || early->taken <= kMostEarlyReadings) return;
  const Unnoticed unnoticed;
  runtime.recorder->write([](format::JournalWriter& writer) {
    writer.append_note(
        fmt::format("libraries' constructors {} after {} readings", kUnrecordedCycles, kMostEarlyReadings));
  });
}

bool can_keep_registers() {
  unsigned unused = 0, features = 0;
  return __get_cpuid(1, &unused, &unused, &features, &unused) != 0 && (features & bit_OSXSAVE) != 0;
}

}  // namespace mpirr::journal::cycles

// The program's stack gets only what is the same in a replay. The other registers go on the side stack (crossing.h), in
// 2688 bytes at most: libc's string functions change vectors of any width.
__asm__(R"(
  .pushsection .text
  .macro MPIRR_READ_CYCLES name, is_ordered
  .type \name, @function
\name:
  .cfi_startproc
  .cfi_def_cfa_offset 136
  .cfi_register %rip, %rax
  push %rax
  .cfi_adjust_cfa_offset 8
  .cfi_offset %rip, -144
  push %rbp
  .cfi_adjust_cfa_offset 8
  .cfi_offset %rbp, -152
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  pushfq
  andb $0xfe, 1(%rsp)  # The trap flag is a debugger's.
  cld
  .irp register, rcx, rsi, rdi, r8, r9, r10, r11
  push %\register
  .endr
  mov mpirr_side_stack@gottpoff(%rip), %r10
  mov %rsp, %rax
  sub %fs:(%r10), %rax
  cmp %fs:8(%r10), %rax
  cmovb %fs:16(%r10), %rsp
  sub $2688, %rsp
  and $-64, %rsp
  xor %edx, %edx
  .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
  mov %rdx, \offset(%rsp)
  .endr
  mov $0xe6, %eax
  xsave (%rsp)
  xor %edi, %edi
  .if \is_ordered
  lea -16(%rbp), %rdi
  .endif
  lea mpirr_take_cycles(%rip), %r11
  call mpirr_cross
  mov %rax, %rsi
  xor %edx, %edx
  mov $0xe6, %eax
  xrstor (%rsp)
  mov %esi, %eax
  shr $32, %rsi
  mov %esi, %edx
  lea -64(%rbp), %rsp
  .irp register, r11, r10, r9, r8, rdi, rsi, rcx
  pop %\register
  .endr
  popfq
  pop %rbp
  .cfi_def_cfa %rsp, 144
  .cfi_restore %rbp
  lea 8(%rsp), %rsp
  .cfi_adjust_cfa_offset -8
  ret
  .cfi_endproc
  .size \name, . - \name
  .endm
  .globl mpirr_rdtsc, mpirr_rdtscp
  .hidden mpirr_rdtsc, mpirr_rdtscp
  MPIRR_READ_CYCLES mpirr_rdtsc, 0
  MPIRR_READ_CYCLES mpirr_rdtscp, 1
  .popsection
)");
