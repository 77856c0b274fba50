// A call of a rank that is run again among its peers. The library does the work, but is left no choice: a wildcard
// names the recorded sender, a poll that failed is not made, and one that succeeded waits.

#include <algorithm>
#include <chrono>

#include "journal/mpi/chaos/late_sends.h"
#include "journal/mpi/modes/failures.h"
#include "journal/mpi/modes/modes.h"
#include "journal/mpi/modes/posting.h"
#include "journal/mpi/modes/turns.h"
#include "journal/mpi/objects/live_requests.h"

namespace mpirr::journal::mpi {
namespace {

using format::Steer;

// Testing a request that is not complete has every library make progress. A probe of MPI_COMM_SELF does not: MPICH 4.0
// and later answer that without looking at the network.
void drive_library() {
  const std::lock_guard lock(state().mutex);
  int is_over = 0;
  if (state().has_world) PMPI_Finalized(&is_over);
  if (is_over != 0 || (!state().has_world && state().sessions.empty())) return;
  MPI_Request request = MPI_REQUEST_NULL;
  const auto succeed = [](auto...) { return int{MPI_SUCCESS}; };
  PMPI_Grequest_start(succeed, succeed, succeed, nullptr, &request);
  PMPI_Test(&request, &is_over, MPI_STATUS_IGNORE);
  PMPI_Grequest_complete(request);
  PMPI_Request_free(&request);
}

// Serving a poll takes about as long as making it did, so the library gets only some of them.
Word fail_poll() {
  constexpr unsigned kPollsPerTurn = 8;
  [[gnu::tls_model("initial-exec")]] static thread_local unsigned polls = 0;
  if (polls++ % kPollsPerTurn == 0) drive_library();
  return MPI_SUCCESS;
}

// A rank that failed in a wildcard receive has no record of the sender. If one of the messages that are waiting is too
// long, it was that one. The peers are at their ends by now.
void aim_at_overlong_message(Operation& op, const Envelope& wanted) {
  using namespace std::chrono;
  if (wanted.peer != format::kAnySource || op.context->id == format::kNoCommunicator) return;
  for (const auto end = steady_clock::now() + 200ms; steady_clock::now() < end;) {
    for (int source = 0; source < op.context->peers().size(); ++source) {
      int found = 0;
      MPI_Status status{};
      PMPI_Iprobe(source, *op.steering.tag, handle_of<MPI_Comm>(op.context->handle), &found, &status);
      if (found != 0 && count_of(status).bytes > wanted.bytes) return aim(op, source, status.MPI_TAG);
    }
  }
}

void aim_as_recorded(Operation& op) {
  if (const auto& matched = op.outcome.matched) aim(op, matched->peer, matched->tag);
  if (op.head.kind == CallKind::kStart) return;
  for (const Steer& steer : op.steering.plan) {
    if (steer.kind == Steer::Kind::kMatch) aim(op, steer.source, steer.tag);
    if (steer.kind == Steer::Kind::kWithhold) op.steering.withholds_request = true;
  }
}

Word post(Operation& op) {
  if (op.steering.withholds_request) return MPI_SUCCESS;
  if (op.is_marked(Mark::kSendsLate) && can_send_late(op)) return send_late(op);
  if (op.head.form == CallForm::kPoll) return repeat_poll(op);
  if (op.head.kind != CallKind::kStart || op.steering.plan.empty())
    return call_library(*op.description, *op.invocation);
  const std::lock_guard lock(state().mutex);
  return start_as_planned(op);
}

// Those are left to await_completions(), and to the clauses.
bool only_ends_requests(const Operation& op) {
  using enum CallKind;
  const CallKind kind = op.head.kind;
  const bool names_requests = kind == kCompleteAll || kind == kCompleteAny || kind == kCancel || kind == kRequestFree;
  const int error = op.outcome.error;
  return names_requests && op.steering.is_finished && (error == MPI_SUCCESS || !was_refused(error));
}

Word steer_library(Operation& op, const ServedCall& served) {
  if (!leaves_sends_late(op)) start_late_sends(op.head.kind);
  if (op.outcome.failed_poll) return fail_poll();
  if (op.head.kind == CallKind::kAbort) await_end_of_job();
  if (op.steering.perform != nullptr) return op.steering.perform(op);
  if (only_ends_requests(op)) return op.outcome.error;
  if (!posts_message(*op.description)) {
    return op.head.form == CallForm::kPoll ? repeat_poll(op) : call_library(*op.description, *op.invocation);
  }
  if (!served.finished && op.head.receive) {
    if (!op.head.send) op.call->await_finished_calls();  // Or it might take another thread's message.
    if (ends_job() && op.head.kind == CallKind::kReceive) aim_at_overlong_message(op, *op.head.receive);
  }
  aim_as_recorded(op);
  return post_as_planned(op, served.record, post);
}

std::string describe_result(int error) {
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  PMPI_Error_class(error, &error);
  PMPI_Error_string(error, text.data(), &length);
  return error == MPI_SUCCESS ? "success" : fmt::format("the error \"{}\"", text.c_str());
}

void expect_recorded_outcome(Operation& op, int error) {
  if (op.invocation->returns_double) return;
  if (!op.outcome.completions.empty()) {
    const std::lock_guard lock(op.lock);
    if (const int failure = await_completions(op); error == MPI_SUCCESS && only_ends_requests(op)) error = failure;
  }
  if ((error == MPI_SUCCESS) != (op.outcome.error == MPI_SUCCESS)) {
    op.diverge(describe_result(op.outcome.error), describe_result(error));
  }
  if (op.outcome.matched && op.status != nullptr) expect_message(op, *op.outcome.matched, *op.status);
}

// A call that was left by an exception or a thread's cancellation has no results, and is left in the same way again.
class Abandonment {
 public:
  Abandonment(Operation& op, Bytes head) : op_(op), head_(head) {}
  Abandonment(const Abandonment&) = delete;
  Abandonment& operator=(const Abandonment&) = delete;
  ~Abandonment() { op_.call->record(head_, Bytes()); }

 private:
  Operation& op_;
  Bytes head_;
};

Word run_steered(Operation& op, const ServedCall& served) {
  // With the outcome so far, if the rank ended in a callback.
  const bool has_outcome = !served.finished && served.head.size() > op.encoder.bytes().size();
  has_outcome ? op.call->note_unfinished(served.head) : note_entry(*op.description, op);
  read_call(op, served);
  op.steering.plan = served.steers;
  op.steering.is_finished = served.finished;
  op.call->take_signals();
  op.lock.lock();
  const bool needed_turns = note_memory(op);
  op.lock.unlock();

  const Abandonment abandonment(op, served.head);
  const Word result = steer_library(op, served);
  if (!served.finished) op.call->stop_unfinished();
  if (op.outcome.unsupported == kAbandonedCall) op.diverge("the call to be left by an exception", "that it returns");
  expect_recorded_outcome(op, static_cast<int>(result));
  if (op.head.kind == CallKind::kInit) set_library_driver(drive_library);

  if (op.is_marked(Mark::kAwaitsTurns)) await_turn(op);
  for (const Mark copied : {Mark::kRanAttributeCallback, Mark::kHasFailureOutputs, Mark::kEndsOrphans, Mark::kIsPaced,
                            Mark::kSendsLate, Mark::kArrivesEarly}) {
    if (op.is_marked(copied)) op.steering.copied_marks |= static_cast<uint16_t>(copied);
  }
  hand_out_results(op);
  if (op.call->is_to_be_stored()) op.as_stored([&] { finish_record(*op.description, op, needed_turns); });
  return op.result;
}

}  // namespace

Word steer_call(Operation& op) {
  op.lock.unlock();
  try {
    return run_steered(op, take_call(op));
  } catch (const Error& error) {
    if (op.lock) op.lock.unlock();
    op.call->stop_damaged(error.what());
  }
}

}  // namespace mpirr::journal::mpi
