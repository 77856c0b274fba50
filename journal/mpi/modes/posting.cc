#include "journal/mpi/modes/posting.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <unordered_set>

#include "base/fd.h"
#include "base/text.h"
#include "journal/mpi/modes/modes.h"

namespace mpirr::journal::mpi {
namespace {

using Plan = format::Steer::Kind;

struct Postings {
  QuickLock mutex;
  uint64_t last_turn = 0;
  std::condition_variable_any changed;
  std::unordered_multiset<uint64_t> leads;  // Records of calls that have been posted, once for each that is to follow.
  bool is_out_of_order = false;
  pid_t first_poster = 0;
  clockid_t first_clock{};  // Of its CPU time.
};

Postings& postings() {
  static auto& all = *new Postings;
  return all;
}

// It may be on its way into the library with no turn, and so must come before all that get one. It is there once it
// has run for a moment, or sleeps.
void await_first_poster(const Postings& all) {
  constexpr int64_t kTimeToPostNs = 500'000;
  constexpr timespec kNap{0, kTimeToPostNs};
  constexpr int kMostNaps = 4000;
  const auto time_run = [&] {
    timespec time{};
    return clock_gettime(all.first_clock, &time) == 0 ? time.tv_sec * 1'000'000'000 + time.tv_nsec : 0;
  };
  const std::string path = fmt::format("/proc/self/task/{}/status", all.first_poster);
  const auto is_runnable = [&] {
    return contains(read_to_end(Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC)).get()), "State:\tR");
  };
  const int64_t start = time_run();
  for (int naps = 0; naps < kMostNaps; ++naps) {
    syscall(SYS_nanosleep, &kNap, nullptr);
    if (time_run() - start >= kTimeToPostNs || !is_runnable()) return;
  }
}

// A profiling library in front of MPI's must see the calls that the program makes.
bool has_profiler(const Invocation& invocation) {
  static const bool answer = [&] {
    Dl_info target{};
    dladdr(invocation.target, &target);
    Dl_info library{};
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Get_version"), &library);
    return target.dli_fbase != library.dli_fbase;
  }();
  return answer;
}

bool can_split(const Operation& op) { return can_substitute(op) && op.head.function != "MPI_Sendrecv_replace"; }

// A send and a receive have their first five arguments alike. `first` is the place of those.
template <typename Buffer>
int begin(int (*function)(Buffer, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*), const Operation& op, int first,
          MPI_Request* request) {
  return function(op.argument<void*>(first), op.argument<int>(first + 1), op.argument<MPI_Datatype>(first + 2),
                  op.argument<int>(first + 3), op.argument<int>(first + 4),
                  op.argument<MPI_Comm>(op.head.kind == CallKind::kSendReceive ? 10 : 5), request);
}

template <typename Posted>
int post_and_wait(Operation& op, Posted posted) {
  const std::array sends = {PMPI_Isend, PMPI_Issend, PMPI_Ibsend, PMPI_Irsend};  // By SendMode.
  MPI_Request send = MPI_REQUEST_NULL;
  MPI_Request receive = MPI_REQUEST_NULL;
  int error = MPI_SUCCESS;
  {
    const std::lock_guard lock(postings().mutex);
    const SendMode mode = op.is_unbuffered ? SendMode::kSynchronous : op.head.send_mode;
    if (op.head.send) error = begin(sends.at(static_cast<size_t>(mode)), op, 0, &send);
    if (op.head.receive && error == MPI_SUCCESS) error = begin(PMPI_Irecv, op, op.head.send ? 5 : 0, &receive);
    posted();
  }
  const WaitingForPeers waiting;
  if (op.head.receive && error == MPI_SUCCESS) error = PMPI_Wait(&receive, op.status);
  const int send_error = PMPI_Wait(&send, MPI_STATUS_IGNORE);
  return error != MPI_SUCCESS ? error : send_error;
}

// Another thread may take the message between the two probes.
template <typename Posted>
int probe_in_turn(Operation& op, Posted posted) {
  const auto [source, tag, comm] = std::tuple(op.argument<int>(0), op.argument<int>(1), op.argument<MPI_Comm>(2));
  for (int found = 0;;) {
    int error = (WaitingForPeers(), PMPI_Probe(source, tag, comm, op.status));
    if (error != MPI_SUCCESS) return error;
    const std::lock_guard lock(postings().mutex);
    error = op.head.kind == CallKind::kProbe
                ? PMPI_Iprobe(source, tag, comm, &found, op.status)
                : PMPI_Improbe(source, tag, comm, &found, op.argument<MPI_Message*>(3), op.status);
    if (found != 0) posted();
    if (found != 0 || error != MPI_SUCCESS) return error;
  }
}

bool returns_at_once(const Operation& op) {
  return op.head.form != CallForm::kBlocking || op.head.kind == CallKind::kStart;
}

// The other thread may be waiting for a mutex that this one holds. Time counts only while it is outside MPI, where it
// waits for no peer.
void follow(Operation& op, const format::Steer& steer) {
  constexpr std::chrono::milliseconds kStep(100);
  Postings& all = postings();
  std::unique_lock lock(all.mutex);
  const auto may_go_on = [&] { return all.is_out_of_order || all.leads.contains(steer.subject); };
  for (std::chrono::milliseconds waited{}; !all.changed.wait_for(lock, kStep, may_go_on);) {
    waited = is_in_call(steer.thread) ? std::chrono::milliseconds() : waited + kStep;
    if (waited < op.call->patience()) continue;
    all.is_out_of_order = true;
    op.call->differ(
        "another thread should have sent or received first, and does not come; it may need a lock of this one's");
  }
  all.leads.extract(steer.subject);
}

}  // namespace

bool may_have_rivals() {
  int level = MPI_THREAD_MULTIPLE;
  if (state().has_world) PMPI_Query_thread(&level);
  return level == MPI_THREAD_MULTIPLE && has_started_threads();
}

bool can_substitute(const Operation& op) { return !op.head.function.ends_with("_c") && !has_profiler(*op.invocation); }

[[gnu::noinline]] bool claim_sole_poster(bool is_blocking_probe) {
  const void*& sole = state().sole_poster;
  Postings& all = postings();
  if (sole == &all) return false;
  if (sole == nullptr) {
    sole = __builtin_thread_pointer();
    all.first_poster = static_cast<pid_t>(syscall(SYS_gettid));
    pthread_getcpuclockid(pthread_self(), &all.first_clock);
  }
  if (sole != __builtin_thread_pointer()) {
    await_first_poster(all);
  } else if (!is_blocking_probe || !may_have_rivals()) {
    return true;
  }
  sole = &all;
  return false;
}

[[gnu::noinline]] Word post_in_turn(Operation& op) {
  const auto posted = [&] { op.outcome.turn = ++postings().last_turn; };
  if (returns_at_once(op)) {
    const std::lock_guard lock(postings().mutex);
    const Word result = op.invocation->perform();
    if (op.poll_flag == nullptr || (static_cast<int>(result) == MPI_SUCCESS && *op.poll_flag != 0)) posted();
    return result;
  }
  if (can_split(op)) return is_probe(*op.description) ? probe_in_turn(op, posted) : post_and_wait(op, posted);
  {
    const std::lock_guard lock(postings().mutex);
    posted();
  }
  return call_library(*op.description, *op.invocation);
}

Word post_as_planned(Operation& op, uint64_t record, Word (*perform)(Operation&)) {
  for (const format::Steer& steer : op.steering.plan) {
    if (steer.kind == Plan::kFollow) follow(op, steer);
  }
  const auto followers = std::ranges::count(op.steering.plan, Plan::kLead, &format::Steer::kind);
  if (followers == 0) return perform(op);
  const auto posted = [&] {
    const std::lock_guard lock(postings().mutex);
    for (auto left = followers; left > 0; --left) postings().leads.insert(record);
    postings().changed.notify_all();
  };
  // A probe has to have seen its message.
  if (returns_at_once(op) || is_probe(*op.description)) {
    const Word result = perform(op);
    posted();
    return result;
  }
  if (can_split(op)) return post_and_wait(op, posted);
  posted();
  return perform(op);
}

}  // namespace mpirr::journal::mpi
