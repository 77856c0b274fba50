// A call of a rank that is being recorded.

#include "format/journal_limits.h"
#include "journal/mpi/modes/modes.h"
#include "journal/mpi/modes/turns.h"
#include "journal/mpi/objects/windows.h"

namespace mpirr::journal::mpi {
namespace {

void encode_outcome(Operation& op) {
  op.encoder.outcome(op.outcome);
  op.encoder.number(op.marks);
  if (op.outcome.handled_on) op.encoder.integer(op.handled_code);
  if (op.is_marked(Mark::kAwaitsTurns)) op.encoder.number(op.awaited_turns);
}

void note_entry(Operation& op) {
  const Bytes head = op.encoder.bytes();
  if (op.head.kind != CallKind::kLocal && op.head.form != CallForm::kPoll) return op.call->note_unfinished(head);
  if (head.size() <= Call::kMaxBriefHead) return op.call->note_briefly(head);
  op.call->note_briefly(format::CallEncoder().head(shortened(op.head)).bytes());
}

void append(Operation& op, bool may_repeat) {
  if (!op.outcome.unsupported.empty()) {
    notify(fmt::format("{}{}", format::kReplayStopNote, op.outcome.unsupported));
  }
  encode_outcome(op);
  op.encoder.raw(op.results.written());
  const Bytes head = op.encoder.bytes();
  if (may_repeat && op.payload.empty()) return op.call->record_poll(head);

  op.payload_ranges.clear();
  for (const Region& region : op.payload) {
    const std::byte* range = region.range();
    if (range == nullptr || region.block_hashes != nullptr) {
      RegionReader pieces(op.payload);
      return op.call->record(head, pieces);
    }
    op.payload_ranges.emplace_back(range, region.bytes);
  }
  op.call->record(head, op.payload_ranges);
}

// An error handler that throws will throw in the replay too. The exception is not for our copy of the C++ library to
// catch, so a destructor stores the call.
void run_library(Operation& op) {
  struct Return {
    ~Return() {
      op.lock.lock();
      if (is_regular) return;
      op.outcome.error = op.handled_code;
      if (!op.outcome.handled_on) op.cannot_replay("a call that was left by an exception or a thread's cancellation");
      append(op, false);
    }
    Operation& op;
    bool is_regular = false;
  } back{op};
  op.lock.unlock();
  op.result = op.skips_library ? MPI_SUCCESS : call_library(*op.description, *op.invocation);
  back.is_regular = true;
}

}  // namespace

Word store_call(Operation& op) {
  note_entry(op);
  if (op.overwrites_input) take_digest(op);
  note_changed_windows(op);
  const bool needed_turns = needs_turns();
  run_library(op);

  op.outcome.error = op.invocation->returns_double ? MPI_SUCCESS : static_cast<int>(op.result);
  op.outcome.failed_poll = op.poll_flag != nullptr && op.outcome.error == MPI_SUCCESS && *op.poll_flag == 0;
  if (op.outcome.error != MPI_SUCCESS) {
    op.mark(Mark::kHasFailureOutputs);
    // A handle that the journal does not know was simply invalid.
    if (op.outcome.unsupported == kForeignHandle) op.outcome.unsupported = {};
  }
  exchange_results(op);
  const bool achieves_nothing = op.outcome.failed_poll || op.head.kind == CallKind::kLocal;
  if (op.stores_for_others || (!achieves_nothing && (needed_turns || needs_turns()))) take_turn(op);
  append(op, achieves_nothing && !op.invocation->returns_double);
  return op.result;
}

void note_callback(Operation& op) {
  const size_t head_size = op.encoder.bytes().size();
  op.outcome.error = op.handled_code;
  encode_outcome(op);
  op.call->note_unfinished(op.encoder.bytes());
  op.encoder.truncate(head_size);
}

}  // namespace mpirr::journal::mpi
