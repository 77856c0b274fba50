// A call of a rank that is being recorded.

#include "format/journal_limits.h"
#include "journal/mpi/chaos/twisted_call.h"
#include "journal/mpi/modes/modes.h"
#include "journal/mpi/modes/posting.h"
#include "journal/mpi/modes/turns.h"
#include "journal/mpi/objects/misuse.h"
#include "journal/mpi/objects/overtaking.h"
#include "journal/mpi/objects/windows.h"

namespace mpirr::journal::mpi {
namespace {

void encode_outcome(Operation& op) {
  if (op.choice_start != 0) op.details.choice_distance = op.results.written().size() - op.choice_start + 1;
  const uint64_t details = op.outcome.failed_poll ? 0 : detail_mask(op.details);
  op.outcome.has_details = details != 0;
  op.encoder.outcome(op.outcome);
  if (details != 0) encode(op.encoder, op.details, details);
  op.encoder.number(op.marks);
  if (op.outcome.handled_on) op.encoder.integers(op.handled_code);
  if (op.is_marked(Mark::kAwaitsTurns)) op.encoder.number(op.awaited_turns);
}

[[gnu::noinline]] void note_shortened(Operation& op) {
  op.call->note_briefly(format::CallEncoder().head(shortened(op.head)).bytes());
}

[[gnu::noinline]] void tell_of_stop(std::string_view what) {
  notify(fmt::format("{}{}", format::kReplayStopNote, what));
}

[[gnu::noinline]] void record_in_pieces(Operation& op) {
  RegionReader pieces(op.payload);
  op.call->record(op.encoder.bytes(), pieces);
}

void append(Operation& op, bool may_repeat) {
  if (!op.outcome.unsupported.empty() && op.call->keeps_data()) tell_of_stop(op.outcome.unsupported);
  const size_t request_size = op.encoder.bytes().size();
  encode_outcome(op);
  op.encoder.raw(op.results.written());
  const Bytes head = op.encoder.bytes();
  if (may_repeat && op.payload.empty()) return op.call->record_poll(head, request_size, op.outcome.failed_poll);

  if (op.payload.empty()) return op.call->record(head, Bytes());
  const Region& region = op.payload.front();
  const std::byte* range = region.range();
  if (op.payload.size() > 1 || range == nullptr || region.block_hashes != nullptr) return record_in_pieces(op);
  op.call->record(head, {range, region.bytes});
}

[[gnu::noinline]] void append_abandoned(Operation& op) {
  op.outcome.error = op.handled_code;
  if (!op.outcome.handled_on) op.cannot_replay(kAbandonedCall);
  append(op, false);
}

Word ask_library(const Description& description, Operation& op) {
  if (op.skips_library) return MPI_SUCCESS;
  return op.may_race ? post_in_turn(op) : call_library(description, *op.invocation);
}

[[gnu::noinline]] Word run_twisted(Operation& op) {
  return twist_call(op, [](Operation& twisted) { return ask_library(*twisted.description, twisted); });
}

// An error handler that throws will throw in the replay too. The exception is not for our copy of the C++ library to
// catch, so a destructor stores the call.
void run_library(const Description& description, Operation& op) {
  struct Return {
    ~Return() {
      op.call->set_in_library(false);
      op.lock.lock();
      if (!is_regular) append_abandoned(op);
    }
    Operation& op;
    bool is_regular = false;
  } back{op};
  op.may_race = posts_message(description) && !is_sole_poster(description);
  op.lock.unlock();
  op.call->set_in_library(true);
  op.result = chaos::orders != nullptr ? run_twisted(op) : ask_library(description, op);
  back.is_regular = true;
}

}  // namespace

void note_entry(const Description& description, Operation& op) {
  const Bytes head = op.encoder.bytes();
  if (description.kind != CallKind::kLocal && description.form != CallForm::kPoll)
    return op.call->note_unfinished(head);
  head.size() <= Call::kMaxBriefHead ? op.call->note_briefly(head) : note_shortened(op);
}

bool note_memory(Operation& op) {
  const bool needed_turns = needs_turns();
  if (needed_turns && sends_from_shared_window(op)) op.overwrites_input = true;
  if (op.call->is_to_be_stored()) note_details(op);
  if (op.overwrites_input) take_digest(op);
  if (needed_turns && op.call->is_to_be_stored()) note_changed_windows(op);
  return needed_turns;
}

void finish_record(const Description& description, Operation& op, bool needed_turns) {
  const bool achieves_nothing = op.outcome.failed_poll || description.kind == CallKind::kLocal;
  if (needed_turns) note_deliveries(op);
  if (op.stores_for_others || (!achieves_nothing && (needed_turns || needs_turns()))) take_turn(op);
  append(op, achieves_nothing);
}

Word store_call(const Description& description, Operation& op) {
  note_entry(description, op);
  const bool needed_turns = note_memory(op);
  run_library(description, op);

  op.outcome.error = op.invocation->returns_double ? MPI_SUCCESS : static_cast<int>(op.result);
  op.outcome.failed_poll = description.form == CallForm::kPoll && op.poll_flag != nullptr &&
                           op.outcome.error == MPI_SUCCESS && *op.poll_flag == 0;
  if (op.outcome.error != MPI_SUCCESS) {
    op.mark(Mark::kHasFailureOutputs);
    // A handle that the journal does not know was simply invalid.
    if (op.outcome.unsupported == kForeignHandle) op.outcome.unsupported = {};
  }
  if (op.unknown_handles != 0) note_quick_ends(op);
  exchange_results(description, op);
  if (description.kind != CallKind::kLocal && has_open_wildcards()) find_overtaken(op);
  finish_record(description, op, needed_turns);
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
