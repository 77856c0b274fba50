// A call of a rank that is replayed alone.

#include <algorithm>

#include "journal/mpi/modes/modes.h"
#include "journal/mpi/modes/turns.h"
#include "journal/mpi/objects/callbacks.h"

namespace mpirr::journal::mpi {
namespace {

// Returns what follows the recorded head.
format::FieldDecoder compare(Operation& op, const ServedCall& served) {
  const Bytes own = op.encoder.bytes();
  format::FieldDecoder fields(served.head);
  if (!served.finished && served.head.empty()) return fields;
  if (served.head.size() >= own.size() && std::equal(own.begin(), own.end(), served.head.begin())) {
    fields.bytes(own.size());
    return fields;
  }
  format::CallHead recorded;
  decode(fields, recorded);
  if (!served.finished && op.head.form == CallForm::kPoll && recorded == shortened(op.head)) return fields;
  const std::string expected = describe(recorded);
  const std::string found = describe(op.head);
  op.diverge(expected, found == expected ? found + " with other arguments" : found);
}

void decode_outcome(Operation& op, format::FieldDecoder& fields) {
  decode(fields, op.outcome);
  if (op.outcome.has_details) {
    const format::CallDetails recorded = format::decode_details(fields);
    op.served_digest = recorded.digest;
    op.details.quick_ends = recorded.quick_ends;
  }
  op.marks = static_cast<uint16_t>(fields.number(2 * static_cast<uint16_t>(Mark::kArrivesEarly) - 1));
  if (op.outcome.handled_on) op.handled_code = static_cast<int>(fields.integer());
  if (op.is_marked(Mark::kAwaitsTurns)) op.awaited_turns = fields.number();
}

void do_local_work(Operation& op, bool finished) {
  // Under --startup, the real MPI_Init is what the user came for, whether or not it returned when recorded.
  const bool wanted = op.is_marked(Mark::kRanAttributeCallback) || (finished && op.outcome.error == MPI_SUCCESS) ||
                      (op.head.kind == CallKind::kInit && replays_startup());
  if (op.local_work != nullptr && wanted) {
    op.local_work(op);
  } else if (op.outcome.handled_on) {
    run_error_handler(*op.outcome.handled_on, op.handled_code);
  }
}

}  // namespace

ServedCall take_call(Operation& op) {
  ServedCall served = op.call->serve(op.encoder.bytes());
  served.head = format::text_bytes(op.served_head = format::as_text(served.head));  // A callback's calls come between.
  return served;
}

void read_call(Operation& op, const ServedCall& served) {
  format::FieldDecoder fields = compare(op, served);
  if (served.finished || fields.left() > 0) decode_outcome(op, fields);
  op.results.start_reading(fields);
  op.unread_payload = served.payload;
}

Word hand_out_results(Operation& op) {
  op.lock.lock();
  op.result = op.outcome.error;
  exchange_results(*op.description, op);
  if (const size_t left = op.unread_payload.size()) {
    op.diverge(fmt::format("room for {} more bytes", left), "smaller buffers");
  }
  if (op.is_marked(Mark::kTakesTurn)) end_turn();
  return op.result;
}

Word serve_call(Operation& op) {
  op.lock.unlock();
  const ServedCall served = take_call(op);
  if (!served.finished && served.head.empty()) op.call->stop_unfinished();
  try {
    read_call(op, served);
    if (!op.outcome.unsupported.empty()) op.call->stop_unsupported(op.outcome.unsupported);
    op.call->take_signals();
    // The calls of a callback have their turns first.
    const bool runs_callback = op.is_marked(Mark::kRanAttributeCallback) || op.outcome.handled_on;
    if (runs_callback) do_local_work(op, served.finished);
    if (op.is_marked(Mark::kAwaitsTurns)) await_turn(op);
    if (!runs_callback) do_local_work(op, served.finished);
    if (!served.finished) op.call->stop_unfinished();
    return hand_out_results(op);
  } catch (const Error& error) {
    if (op.lock) op.lock.unlock();
    op.call->stop_damaged(error.what());
  }
}

}  // namespace mpirr::journal::mpi
