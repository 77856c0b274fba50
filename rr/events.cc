#include "rr/events.h"

#include <sched.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "rr/protocol.h"
#include "rr/stream.h"

namespace mpirr::rr {
namespace {

// Offsets and pointer indices in rr's messages TaskEvent, Frame, Signal, MemWrite and WriteHole.
namespace task_at {
constexpr size_t kEvent = 0, kThread = 8, kParent = 12, kExitStatus = 12, kCloneFlags = 16, kKind = 24;
}
namespace frame_at {
constexpr size_t kThread = 0, kKind = 6, kSeconds = 16;
constexpr unsigned kWrites = 0, kRegisters = 1, kSignal = 3;
}  // namespace frame_at
constexpr size_t kSignalIsFaultAt = 2;
constexpr size_t kWriteAddressAt = 8, kWriteSizeAt = 16, kHoleSizeAt = 8;
constexpr unsigned kWriteHoles = 0;

enum class TaskKind : uint16_t { Clone = 0, Exec = 1, Exit = 2 };
enum class FrameKind : uint16_t {
  InstructionTrap = 0,
  PatchSyscall = 1,
  Preemption = 4,
  Signal = 6,
  ThreadExit = 9,
  BufferedSyscalls = 10,
  Syscall = 11,
  PatchAfterSyscall = 12
};

// The page from which rr's buffer makes its system calls.
constexpr uint64_t kRrPage = 0x70000000;

struct RankTasks {
  std::unordered_set<pid_t> threads;
  uint64_t exec_event = 0;
  std::optional<Ending> ending;
};

RankTasks read_rank_tasks(const fs::path& trace, pid_t rank) {
  RankTasks tasks{.threads = {rank}};
  for_each_record(trace / "tasks", [&](Record task, uint64_t /*position*/) {
    const auto thread = field<pid_t>(task, task_at::kThread);
    const auto kind = field<TaskKind>(task, task_at::kKind);
    if (kind == TaskKind::Clone && (field<uint32_t>(task, task_at::kCloneFlags) & CLONE_THREAD) != 0 &&
        tasks.threads.contains(field<pid_t>(task, task_at::kParent))) {
      tasks.threads.insert(thread);
    }
    if (thread != rank) return;
    if (kind == TaskKind::Exit) {
      tasks.ending = Ending::from_wait_status(field<int>(task, task_at::kExitStatus));
    } else {
      tasks.exec_event = field<uint64_t>(task, task_at::kEvent);
    }
  });
  return tasks;
}

struct FrameSignal {
  int number = 0;
  bool is_fault = false;  // The thread's own instruction raised it.
};

FrameSignal signal_of(Record frame) {
  const Record details = pointer_field(frame, frame_at::kSignal).getAs<capnp::AnyStruct>();
  return {field<int>(bytes_field(details, 0), 0), (field<uint8_t>(details, kSignalIsFaultAt) & 1U) != 0};
}

capnp::List<capnp::AnyStruct>::Reader list_field(Record record, unsigned index) {
  return pointer_field(record, index).getAs<capnp::AnyList>().as<capnp::List<capnp::AnyStruct>>();
}

// How much of the file `data` belongs to the frame.
uint64_t data_size_of(Record frame) {
  uint64_t size = 0;
  for (const Record write : list_field(frame, frame_at::kWrites)) {
    size += field<uint64_t>(write, kWriteSizeAt);
    for (const Record hole : list_field(write, kWriteHoles)) size -= field<uint64_t>(hole, kHoleSizeAt);
  }
  return size;
}

std::optional<user_regs_struct> registers_of(Record frame) {
  const std::string_view bytes = bytes_field(pointer_field(frame, frame_at::kRegisters).getAs<capnp::AnyStruct>(), 0);
  return bytes.size() == sizeof(user_regs_struct) ? std::optional(field<user_regs_struct>(bytes, 0)) : std::nullopt;
}

// Tells the moments that a replay meets only once after the event before them.
class Landmarks {
 public:
  // Returns whether the frame's thread stands at one.
  bool visit(Record frame, FrameKind kind) {
    const std::optional<user_regs_struct> recorded = registers_of(frame);
    if (!recorded) return false;
    const user_regs_struct& registers = *recorded;
    if (kind == FrameKind::PatchSyscall || kind == FrameKind::PatchAfterSyscall) note_patch(frame);
    const std::pair here{registers.rip, registers.rsp};
    const bool has_not_moved = std::exchange(last_places_[field<pid_t>(frame, frame_at::kThread)], here) == here;
    const bool is_at_syscall = static_cast<int64_t>(registers.orig_rax) >= 0;
    return has_not_moved || is_at_syscall || (registers.rip & PAGE_MASK) == kRrPage ||
           after_syscalls_.contains(registers.rip);
  }

 private:
  // rr holds back a signal that arrives in its buffer's code until the thread is back behind the patched call.
  void note_patch(Record frame) {
    for (const Record write : list_field(frame, frame_at::kWrites)) {
      after_syscalls_.insert(field<uint64_t>(write, kWriteAddressAt) + field<uint64_t>(write, kWriteSizeAt));
    }
  }

  std::unordered_map<pid_t, std::pair<unsigned long long, unsigned long long>> last_places_;
  std::unordered_set<uint64_t> after_syscalls_;
};

}  // namespace

std::optional<Ending> ending_of(const fs::path& trace, pid_t process) { return read_rank_tasks(trace, process).ending; }

EventFacts examine_events(const fs::path& trace, const EventQuestion& question) {
  const RankTasks tasks = read_rank_tasks(trace, question.rank);
  EventFacts facts{.exec_event = tasks.exec_event};
  Landmarks landmarks;
  pid_t horizon_thread = 0;
  std::optional<double> last_seconds;
  for_each_record(trace / "events", [&](Record frame, uint64_t position) {
    const auto thread = field<pid_t>(frame, frame_at::kThread);
    const auto kind = field<FrameKind>(frame, frame_at::kKind);
    if (facts.horizon) {
      // What the thread does from then on is mpirr's doing.
      if (kind == FrameKind::Signal && question.last_signals.contains(signal_of(frame).number)) horizon_thread = 0;
      const bool is_syscall = kind == FrameKind::Syscall || kind == FrameKind::BufferedSyscalls;
      if (thread == horizon_thread && (is_syscall || (kind == FrameKind::Signal && signal_of(frame).is_fault)))
        facts.horizon->is_thread_end = false;
      return;
    }

    const auto [signal, is_fault] = kind == FrameKind::Signal ? signal_of(frame) : FrameSignal{};
    const bool is_asynchronous = kind == FrameKind::Preemption || (signal != 0 && !is_fault);
    const bool is_placed = question.counters || landmarks.visit(frame, kind) || !is_asynchronous;
    if (!is_placed || question.last_signals.contains(signal)) {
      facts.horizon = {.event = facts.last_event + 1, .position = position, .signal = signal, .is_thread_end = true};
      horizon_thread = thread;
      return;
    }

    ++facts.last_event;
    if (signal != 0 && signal == tasks.ending.value_or(Ending{}).signal && facts.fatal_signal_event == 0 &&
        tasks.threads.contains(thread)) {
      facts.fatal_signal_event = facts.last_event;
    }
    const auto seconds = field<double>(frame, frame_at::kSeconds);
    const std::chrono::duration<double> gap(seconds - std::exchange(last_seconds, seconds).value_or(seconds));
    facts.longest_gap = std::max(facts.longest_gap, std::chrono::duration_cast<std::chrono::nanoseconds>(gap));
  });
  return facts;
}

std::vector<bool> cloneable_events(const fs::path& trace) {
  std::vector<bool> cloneable{false};
  for_each_record(trace / "events", [&](Record frame, uint64_t /*position*/) {
    const auto kind = field<FrameKind>(frame, frame_at::kKind);
    cloneable.push_back(kind == FrameKind::Syscall || kind == FrameKind::Signal || kind == FrameKind::Preemption ||
                        kind == FrameKind::PatchSyscall || kind == FrameKind::InstructionTrap);
  });
  cloneable.back() = false;  // The end of the trace has the same number.
  return cloneable;
}

Shortage shortage_of(const fs::path& trace) {
  std::error_code ignored;
  if (fs::exists(trace / kFullDiskMark, ignored)) return Shortage::Disk;
  return fs::exists(trace / kFileLimitMark, ignored) ? Shortage::FileLimit : Shortage::None;
}

void mend_after_shortage(const fs::path& trace) {
  const uint64_t data_size = size_of_whole_blocks(trace / "data");
  uint64_t needed = 0;
  uint64_t end = 0;
  FrameKind kind{};
  try {
    for_each_record(trace / "events", [&](Record frame, uint64_t position) {
      // After other events the thread may be deep in rr's buffer, from where gdb cannot unwind.
      const auto previous = std::exchange(kind, field<FrameKind>(frame, frame_at::kKind));
      if (needed <= data_size && previous == FrameKind::Syscall) end = position;
      needed += data_size_of(frame);
    });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the file may end within an event.
  }
  cut_records(trace / "events", end);
}

// rr lets no debugger run on into the return from an exec, so the barrier is the rank's own exec once more. Left to
// itself, rr ends a dying rank's threads one by one, and from 5.8 it aborts at the end of a cut trace.
uint64_t copy_events_with_barrier(const fs::path& trace, pid_t rank, const fs::path& copy) {
  const RankTasks tasks = read_rank_tasks(trace, rank);
  std::map<pid_t, bool> asks_to_exit;  // Of the living threads.
  std::string exec;
  std::optional<uint64_t> death;
  uint64_t event = 1;
  for_each_record(trace / "events", [&, left = tasks.threads.size()](Record frame, uint64_t position) mutable {
    const auto thread = field<pid_t>(frame, frame_at::kThread);
    const auto kind = field<FrameKind>(frame, frame_at::kKind);
    if (!death && tasks.threads.contains(thread)) {
      if (kind == FrameKind::Syscall && thread == rank && event >= tasks.exec_event && exec.empty())
        exec = edit_packed(frame, [](capnp::AnyStruct::Builder /*unchanged*/) {});
      if (const auto registers = registers_of(frame)) asks_to_exit[thread] = registers->orig_rax == SYS_exit;
      if (kind == FrameKind::ThreadExit && !exec.empty() && (--left == 0 || !asks_to_exit[thread])) death = position;
      if (kind == FrameKind::ThreadExit && !death) asks_to_exit.erase(thread);
    }
    if (!death) ++event;
  });
  if (exec.empty() || asks_to_exit.empty()) throw Error("{} ends before the rank's program starts", trace.string());

  if (std::error_code failure; !fs::copy_file(trace / "events", copy, failure))
    throw Error("cannot write {}: {}; set TMPDIR to a directory with room", copy.string(), failure.message());
  fs::permissions(copy, fs::perms::owner_write, fs::perm_options::add);
  if (death) cut_records(copy, *death);
  const pid_t thread = asks_to_exit.contains(rank) ? rank : asks_to_exit.begin()->first;
  visit_packed(exec, copy, [&](Record frame) {
    append_packed(copy, edit_packed(frame, [&](capnp::AnyStruct::Builder barrier) {
                    memcpy(&barrier.getDataSection()[frame_at::kThread], &thread, sizeof thread);
                  }));
  });
  return event;
}

void cut_events(const fs::path& trace, const Horizon& horizon) { cut_records(trace / "events", horizon.position); }

}  // namespace mpirr::rr
