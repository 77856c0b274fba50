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

using wire::Frame;
using wire::Task;
using FrameKind = Frame::Kind;

// The page from which rr's buffer makes its system calls.
constexpr uint64_t kRrPage = 0x70000000;
// RF, which the CPU sets in the flags of an instruction that has faulted.
constexpr uint64_t kFaultFlag = 1 << 16;

struct RankTasks {
  std::unordered_set<pid_t> threads;
  uint64_t exec_event = 0;
  std::optional<Ending> ending;
};

RankTasks read_rank_tasks(const fs::path& trace, pid_t rank) {
  RankTasks tasks{.threads = {rank}};
  for_each_record<Task>(trace / "tasks", [&](Task::Reader task, uint64_t /*position*/) {
    if (task.getKind() == Task::Kind::CLONE && (task.getCloneFlags() & CLONE_THREAD) != 0 &&
        tasks.threads.contains(task.getParentOrStatus())) {
      tasks.threads.insert(task.getThread());
    }
    if (task.getThread() != rank) return;
    if (task.getKind() == Task::Kind::EXIT) {
      tasks.ending = Ending::from_wait_status(task.getParentOrStatus());
    } else {
      tasks.exec_event = task.getEvent();
    }
  });
  return tasks;
}

// How much of the file `data` belongs to the frame.
uint64_t data_size_of(Frame::Reader frame) {
  uint64_t size = 0;
  for (const auto write : frame.getWrites()) {
    size += write.getSize();
    for (const auto hole : write.getHoles()) size -= hole.getSize();
  }
  return size;
}

std::optional<user_regs_struct> registers_of(Frame::Reader frame) {
  const std::string_view bytes = text_of(frame.getRegisters().getBytes());
  return bytes.size() == sizeof(user_regs_struct) ? std::optional(value_in<user_regs_struct>(bytes)) : std::nullopt;
}

// Tells the moments that a replay meets only once after the event before them.
class Landmarks {
 public:
  // Returns whether the frame's thread stands at one.
  bool visit(Frame::Reader frame, FrameKind kind) {
    const std::optional<user_regs_struct> recorded = registers_of(frame);
    if (kind == FrameKind::STACK_GROWTH) growing_thread_ = frame.getThread();
    if (!recorded) return false;
    const user_regs_struct& registers = *recorded;
    // rr holds back a signal that arrives in its buffer's code until the thread is back behind the patched call.
    if (kind == FrameKind::PATCH_SYSCALL || kind == FrameKind::PATCH_AFTER_SYSCALL) {
      for (const auto write : frame.getWrites()) after_syscalls_.insert(write.getAddress() + write.getSize());
    }
    const std::pair here{registers.rip, registers.rsp};
    const bool has_not_moved = std::exchange(last_places_[frame.getThread()], here) == here;
    const bool is_at_syscall = static_cast<int64_t>(registers.orig_rax) >= 0;
    // It still stands at the first access to that memory, which the same registers cannot have led to before.
    if (std::exchange(growing_thread_, 0) == frame.getThread() && (registers.eflags & kFaultFlag) != 0) return true;
    // The shim has taken the thread back out of a system call, which has spoilt two registers.
    if (!is_at_syscall && registers.rcx == registers.rip + 2) return false;
    return has_not_moved || is_at_syscall || (registers.rip & PAGE_MASK) == kRrPage ||
           after_syscalls_.contains(registers.rip);
  }

 private:
  std::unordered_map<pid_t, std::pair<unsigned long long, unsigned long long>> last_places_;
  std::unordered_set<uint64_t> after_syscalls_;
  pid_t growing_thread_ = 0;  // Its stack has just been grown by rr, in an event without registers.
};

}  // namespace

std::optional<Ending> ending_of(const fs::path& trace, pid_t process) { return read_rank_tasks(trace, process).ending; }

EventFacts examine_events(const fs::path& trace, pid_t rank, bool counters, const std::set<int>& last_signals) {
  EventFacts facts{.exec_event = read_rank_tasks(trace, rank).exec_event};
  Landmarks landmarks;
  pid_t horizon_thread = 0;
  std::optional<double> last_seconds;
  for_each_record<Frame>(trace / "events", [&](Frame::Reader frame, uint64_t position) {
    const auto thread = frame.getThread();
    const auto kind = frame.getKind();
    const int signal = kind == FrameKind::SIGNAL ? value_in<int>(text_of(frame.getSignal().getInfo())) : 0;
    const bool is_fault = kind == FrameKind::SIGNAL && frame.getSignal().getIsFault();  // Of its own instruction.
    if (facts.horizon) {
      // What the thread does from then on is mpirr's doing.
      if (last_signals.contains(signal)) horizon_thread = 0;
      const bool is_syscall = kind == FrameKind::SYSCALL || kind == FrameKind::BUFFERED_SYSCALLS;
      if (thread == horizon_thread && (is_syscall || is_fault)) facts.horizon->is_thread_end = false;
      return;
    }

    const bool is_asynchronous = kind == FrameKind::PREEMPTION || (signal != 0 && signal != kSwitchSignal && !is_fault);
    const bool is_placed = counters || landmarks.visit(frame, kind) || !is_asynchronous;
    if (!is_placed || last_signals.contains(signal)) {
      facts.horizon = {.event = facts.last_event + 1, .position = position, .signal = signal, .is_thread_end = true};
      horizon_thread = thread;
      return;
    }

    ++facts.last_event;
    const auto seconds = frame.getSeconds();
    const std::chrono::duration<double> gap(seconds - std::exchange(last_seconds, seconds).value_or(seconds));
    facts.longest_gap = std::max(facts.longest_gap, std::chrono::duration_cast<std::chrono::nanoseconds>(gap));
  });
  return facts;
}

std::vector<bool> cloneable_events(const fs::path& trace, bool counters) {
  std::vector<bool> cloneable{false};
  for_each_record<Frame>(trace / "events", [&](Frame::Reader frame, uint64_t /*position*/) {
    const auto kind = frame.getKind();
    // For a checkpoint, a copy runs on with a counter that moves, and rr would find that it has passed a switch.
    const bool is_plain_signal =
        kind == FrameKind::SIGNAL && value_in<int>(text_of(frame.getSignal().getInfo())) != kSwitchSignal;
    cloneable.push_back(kind == FrameKind::SYSCALL || is_plain_signal || (counters && kind == FrameKind::PREEMPTION) ||
                        kind == FrameKind::PATCH_SYSCALL || kind == FrameKind::INSTRUCTION_TRAP);
  });
  cloneable.back() = false;  // The end of the trace has the same number.
  return cloneable;
}

std::set<uint64_t> turning_points(const fs::path& trace) {
  std::set<uint64_t> points;
  for_each_record<Frame>(trace / "events", [&](Frame::Reader frame, uint64_t /*position*/) {
    if (frame.getKind() != FrameKind::SIGNAL) return;
    const auto order = value_in<SwitchOrder>(text_of(frame.getSignal().getInfo()));
    if (order.signal == kSwitchSignal && order.next_turn != 0) points.insert(registers_of(frame).value().rip);
  });
  return points;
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
    for_each_record<Frame>(trace / "events", [&](Frame::Reader frame, uint64_t position) {
      // After other events the thread may be deep in rr's buffer, from where gdb cannot unwind.
      const auto previous = std::exchange(kind, frame.getKind());
      if (needed <= data_size && previous == FrameKind::SYSCALL) end = position;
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
  for_each_record<Frame>(
      trace / "events", [&, left = tasks.threads.size()](Frame::Reader frame, uint64_t position) mutable {
        const auto thread = frame.getThread();
        const auto kind = frame.getKind();
        if (!death && tasks.threads.contains(thread)) {
          if (kind == FrameKind::SYSCALL && thread == rank && event >= tasks.exec_event && exec.empty())
            exec = edit_packed(frame, [](Frame::Builder /*unchanged*/) {});
          if (const auto registers = registers_of(frame)) asks_to_exit[thread] = registers->orig_rax == SYS_exit;
          if (kind == FrameKind::THREAD_EXIT && !exec.empty() && (--left == 0 || !asks_to_exit[thread]))
            death = position;
          if (kind == FrameKind::THREAD_EXIT && !death) asks_to_exit.erase(thread);
        }
        if (!death) ++event;
      });
  if (exec.empty() || asks_to_exit.empty()) throw Error("{} ends before the rank's program starts", trace.string());

  if (std::error_code failure; !fs::copy_file(trace / "events", copy, failure))
    throw Error("cannot write {}: {}; set TMPDIR to a directory with room", copy.string(), failure.message());
  fs::permissions(copy, fs::perms::owner_write, fs::perm_options::add);
  if (death) cut_records(copy, *death);
  const pid_t thread = asks_to_exit.contains(rank) ? rank : asks_to_exit.begin()->first;
  visit_packed(exec, copy, [&](capnp::MessageReader& message) {
    append_packed(copy,
                  edit_packed(message.getRoot<Frame>(), [&](Frame::Builder barrier) { barrier.setThread(thread); }));
  });
  return event;
}

void cut_events(const fs::path& trace, const Horizon& horizon) { cut_records(trace / "events", horizon.position); }

}  // namespace mpirr::rr
