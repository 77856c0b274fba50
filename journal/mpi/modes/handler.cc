// Takes each MPI call through its description: around the real call while recording, in place of it in a replay.

#include <dlfcn.h>

#include <algorithm>
#include <utility>

#include "journal/core/export.h"
#include "journal/core/unrecorded_call.h"
#include "journal/mpi/describe/operation.h"
#include "journal/mpi/modes/call_site.h"
#include "journal/mpi/modes/failures.h"
#include "journal/mpi/modes/turns.h"
#include "journal/mpi/objects/callbacks.h"
#include "journal/mpi/objects/digest.h"
#include "journal/mpi/objects/orphans.h"
#include "journal/mpi/objects/requests.h"
#include "journal/mpi/objects/windows.h"

namespace mpirr::journal::mpi {
namespace {

// Lets the isolation library sleep, rather than poll, while a rank waits for its peers.
const auto kBlockingHook = reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "mpirr_blocking_call"));

bool may_block(const Description& description) {
  using enum CallKind;
  const CallKind kind = description.kind;
  return description.form == CallForm::kBlocking && kind != kLocal && kind != kAbort && kind != kStart &&
         kind != kCancel && kind != kRequestFree && kind != kOneSided;
}

Word call_library(const Description& description, const Invocation& invocation) {
  if (kBlockingHook == nullptr || !may_block(description)) return invocation.perform();
  struct Blocking {
    Blocking() { kBlockingHook(1); }
    ~Blocking() { kBlockingHook(0); }
  } const blocking;
  return invocation.perform();
}

void encode_outcome(Operation& op) {
  op.encoder.outcome(op.outcome);
  op.encoder.number(op.marks);
  if (op.outcome.handled_on) op.encoder.integer(op.handled_code);
  if (op.is_marked(Mark::kAwaitsTurns)) op.encoder.number(op.awaited_turns);
}

// What is noted of a poll whose requests would not fit a slot.
recording::CallHead shortened(const recording::CallHead& head) {
  return {.function = head.function, .kind = head.kind, .form = head.form};
}

Word run_unrecorded(const Description& description, const Invocation& invocation) {
  const void* site = process_mode() >= Mode::kRecord ? program_site(invocation) : nullptr;
  UnrecordedCall call(description.name.data(), site);
  if (call.ordinal() != 0) {
    call.note(recording::CallEncoder().head({.function = description.name, .other_arguments = call.ordinal()}).bytes());
  }
  if (description.treatment != Treatment::kHidden) return invocation.perform();
  const OutsideProgram outside;
  return invocation.forward();
}

// An Operation from the pool, with the state locked for as long as this lives.
class Journey {
 public:
  Journey(const Description& description, const Invocation& invocation, Call& call)
      : op_(take_operation()), outer_(std::exchange(current_operation(), &op_)) {
    op_.begin(description, invocation, call);
    if (description.before != nullptr) description.before(op_);
    if (description.has_status) provide_status();
    op_.encoder.head(op_.head);
  }
  Journey(const Journey&) = delete;
  Journey& operator=(const Journey&) = delete;

  ~Journey() {
    if (!op_.lock) op_.lock.lock();
    if (inside_library_) record_unwinding();
    release_requests(op_);
    op_.transfer.clear();
    op_.payload.clear();
    current_operation() = outer_;
    state().spare_operations.push_back(&op_);
    const auto last_use = std::move(op_.lock);
  }

  Word record() {
    note_entry();
    if (op_.overwrites_input) take_digest();
    note_changed_windows(op_);
    const bool needed_turns = needs_turns();

    inside_library_ = true;
    op_.lock.unlock();
    op_.result = op_.skips_library ? MPI_SUCCESS : call_library(*op_.description, *op_.invocation);
    op_.lock.lock();
    inside_library_ = false;

    op_.outcome.error = op_.invocation->returns_double ? MPI_SUCCESS : static_cast<int>(op_.result);
    op_.outcome.failed_poll = op_.poll_flag != nullptr && op_.outcome.error == MPI_SUCCESS && *op_.poll_flag == 0;
    if (op_.outcome.error != MPI_SUCCESS) {
      op_.mark(Mark::kHasFailureOutputs);
      // A handle that the journal does not know was simply invalid.
      if (op_.outcome.unsupported == kForeignHandle) op_.outcome.unsupported = {};
    }
    exchange_results();
    const bool achieves_nothing = op_.outcome.failed_poll || op_.head.kind == CallKind::kLocal;
    if (op_.stores_for_others || (!achieves_nothing && (needed_turns || needs_turns()))) take_turn(op_);
    store(achieves_nothing && !op_.invocation->returns_double);
    return op_.result;
  }

  Word replay() {
    op_.lock.unlock();
    const ServedCall& served = op_.call->serve();
    try {
      recording::FieldDecoder fields = compare(served);
      if (served.finished || fields.left() > 0) decode_outcome(fields);
      if (!op_.outcome.unsupported.empty()) op_.call->stop_unsupported(op_.outcome.unsupported);
      // The calls of a callback have their turns first.
      const bool runs_callback = op_.is_marked(Mark::kRanAttributeCallback) || op_.outcome.handled_on;
      if (runs_callback) do_local_work(served.finished);
      if (op_.is_marked(Mark::kAwaitsTurns)) await_turn(op_);
      if (!runs_callback) do_local_work(served.finished);
      if (!served.finished) op_.call->stop_unfinished();

      op_.lock.lock();
      op_.results.start_reading(fields);
      op_.unread_payload = served.payload;
      op_.result = op_.outcome.error;
      exchange_results();
      if (const size_t left = op_.unread_payload.size()) {
        op_.diverge(fmt::format("room for {} more bytes", left), "smaller buffers");
      }
      if (op_.is_marked(Mark::kTakesTurn)) end_turn();
      return op_.result;
    } catch (const Error& error) {
      if (op_.lock) op_.lock.unlock();
      op_.call->stop_damaged(error.what());
    }
  }

 private:
  static Operation& take_operation() {
    std::unique_lock lock(state().mutex);
    std::vector<Operation*>& spare = state().spare_operations;
    if (spare.empty()) spare.push_back(new Operation);
    Operation& op = *spare.back();
    spare.pop_back();
    op.lock = std::move(lock);
    return op;
  }

  void provide_status() {
    auto& status = op_.last_argument<MPI_Status*>();
    if (status == MPI_STATUS_IGNORE) {
      op_.own_statuses.assign(std::max<size_t>(op_.status_count, 1), {});
      status = op_.own_statuses.data();
    }
    op_.status = status;
  }

  void note_entry() {
    const Bytes head = op_.encoder.bytes();
    if (op_.head.kind != CallKind::kLocal && op_.head.form != CallForm::kPoll) return op_.call->note_unfinished(head);
    if (head.size() <= Call::kMaxBriefHead) return op_.call->note_briefly(head);
    op_.call->note_briefly(recording::CallEncoder().head(shortened(op_.head)).bytes());
  }

  void take_digest() {
    if (!op_.is_marked(Mark::kLacksDigest)) digest_ = digest_of(op_.transfer.inputs);
  }

  void check_sent_data() {
    if (op_.transfer.inputs.empty() || op_.head.form == CallForm::kPersistent) return;
    if (!op_.overwrites_input) take_digest();
    const uint64_t recorded = op_.results.number(digest_.value_or(0));
    if (!op_.replaying) {
      if (!digest_) return op_.mark(Mark::kLacksDigest);
      if (has_padding(op_.transfer.inputs)) op_.mark(Mark::kDigestOmitsPadding);
    } else if (digest_ && *digest_ != recorded &&
               (op_.is_marked(Mark::kDigestOmitsPadding) || !has_padding(op_.transfer.inputs))) {
      op_.call->differ(
          "the data that the rank sends differs from the recording: it holds addresses or uninitialised bytes, or the "
          "rank has computed something else");
    }
  }

  // The part that is the same in both directions.
  void exchange_results() {
    if (op_.invocation->returns_double) op_.result = op_.results.number(op_.result);
    const bool has_results = took_effect(op_.outcome.error);
    if (op_.replaying && op_.overwrites_input && has_results) take_digest();
    exchange_windows(op_);
    if (has_results) exchange_outputs();
    if (op_.is_marked(Mark::kHasFailureOutputs)) exchange_failure(op_);
    exchange_orphans(op_);
  }

  void exchange_outputs() {
    if (op_.replaying && op_.poll_flag != nullptr) {
      *op_.poll_flag = !op_.outcome.failed_poll;
      if (op_.poll_index != nullptr) *op_.poll_index = MPI_UNDEFINED;
    }
    if (op_.outcome.failed_poll) return;

    check_sent_data();
    if (op_.head.form == CallForm::kNonblocking || op_.head.form == CallForm::kPersistent) {
      make_request(op_);
    } else if (op_.fetches_from) {
      begin_fetch(op_);
    } else if (op_.head.kind != CallKind::kCompleteAll && op_.head.kind != CallKind::kCompleteAny) {
      if (op_.status != nullptr) op_.exchange(*op_.status);
      op_.outcome.matched = op_.deliver(op_.transfer, op_.status != nullptr ? *op_.status : MPI_Status{});
    }
    if (op_.description->after != nullptr) op_.description->after(op_);
  }

  void store(bool may_repeat) {
    if (!op_.outcome.unsupported.empty()) {
      notify(fmt::format("a replay with --engine calls will stop at {}", op_.outcome.unsupported));
    }
    encode_outcome(op_);
    op_.encoder.raw(op_.results.written());
    const Bytes head = op_.encoder.bytes();
    if (may_repeat && op_.payload.empty()) return op_.call->record_poll(head);

    op_.payload_ranges.clear();
    for (const Region& region : op_.payload) {
      const std::byte* range = region.range();
      if (range == nullptr || region.block_hashes != nullptr) {
        RegionReader pieces(op_.payload);
        return op_.call->record(head, pieces);
      }
      op_.payload_ranges.emplace_back(range, region.bytes);
    }
    op_.call->record(head, op_.payload_ranges);
  }

  // An error handler that throws will throw in the replay too.
  void record_unwinding() {
    op_.outcome.error = op_.handled_code;
    if (!op_.outcome.handled_on) op_.cannot_replay("a call that was left by an exception or a thread's cancellation");
    store(false);
  }

  // Returns what follows the recorded head.
  recording::FieldDecoder compare(const ServedCall& served) {
    const Bytes own = op_.encoder.bytes();
    if (!served.finished && served.head.empty()) op_.call->stop_unfinished();
    recording::FieldDecoder fields(served.head);
    if (served.head.size() >= own.size() && std::equal(own.begin(), own.end(), served.head.begin())) {
      fields.bytes(own.size());
      return fields;
    }
    recording::CallHead recorded;
    decode(fields, recorded);
    if (!served.finished && op_.head.form == CallForm::kPoll && recorded == shortened(op_.head)) return fields;
    const std::string expected = describe(recorded);
    const std::string found = describe(op_.head);
    op_.diverge(expected, found == expected ? found + " with other arguments" : found);
  }

  void decode_outcome(recording::FieldDecoder& fields) {
    decode(fields, op_.outcome);
    op_.marks = static_cast<uint8_t>(fields.number(kAllMarks));
    if (op_.outcome.handled_on) op_.handled_code = static_cast<int>(decode_integer(fields));
    if (op_.is_marked(Mark::kAwaitsTurns)) op_.awaited_turns = fields.number();
  }

  void do_local_work(bool finished) {
    // Under --startup, the real MPI_Init is what the user came for, whether or not it returned when recorded.
    const bool wanted = op_.is_marked(Mark::kRanAttributeCallback) || (finished && op_.outcome.error == MPI_SUCCESS) ||
                        (op_.head.kind == CallKind::kInit && replays_startup());
    if (op_.local_work != nullptr && wanted) {
      op_.local_work(op_);
    } else if (op_.outcome.handled_on) {
      run_error_handler(*op_.outcome.handled_on, op_.handled_code);
    }
  }

  Operation& op_;
  Operation* outer_;
  std::optional<uint32_t> digest_;
  bool inside_library_ = false;
};

}  // namespace

void note_callback(Operation& op) {
  const size_t head_size = op.encoder.bytes().size();
  op.outcome.error = op.handled_code;
  encode_outcome(op);
  op.call->note_unfinished(op.encoder.bytes());
  op.encoder.truncate(head_size);
}

MPIRR_EXPORT Word mpirr_handle_mpi(const Entry& entry) {
  const Description& description = description_of(entry.function);
  Invocation invocation{entry};
  if (description.always != nullptr) description.always(invocation);
  if (outside_program()) return invocation.forward();
  if (description.treatment != Treatment::kJournalled) return run_unrecorded(description, invocation);
  if (!invocation.leaves_record) return invocation.perform();

  const void* site = program_site(entry);
  invocation.through_binding = site != entry.site;
  Call call(description.name.data(), site);
  switch (call.mode()) {
    case Mode::kRecord: return Journey(description, invocation, call).record();
    case Mode::kReplay: return Journey(description, invocation, call).replay();
    case Mode::kPassive: {
      const OutsideProgram outside;
      free_orphans();
      return call_library(description, invocation);
    }
    case Mode::kInert: break;
  }
  return invocation.forward();
}

}  // namespace mpirr::journal::mpi
