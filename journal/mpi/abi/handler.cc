// Takes each MPI call through its description: around the real call while recording, in place of it in a replay.

#include <dlfcn.h>

#include <algorithm>
#include <utility>

#include "journal/core/export.h"
#include "journal/mpi/abi/call_site.h"
#include "journal/mpi/abi/callbacks.h"
#include "journal/mpi/abi/operation.h"
#include "journal/mpi/abi/requests.h"
#include "journal/mpi/abi/windows.h"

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

// Some errors come with results.
bool took_effect(int error) {
  if (error == MPI_SUCCESS) return true;
  int error_class = MPI_SUCCESS;
  PMPI_Error_class(error, &error_class);
  return error_class == MPI_ERR_TRUNCATE || error_class == MPI_ERR_IN_STATUS;
}

void encode_outcome(Operation& op) {
  op.encoder.outcome(op.outcome);
  op.encoder.number(op.ran_attribute_callback);
  if (op.outcome.handled_on) op.encoder.integer(op.handled_code);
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
    const bool instant = op_.head.kind == CallKind::kLocal || op_.head.form == CallForm::kPoll;
    if (!instant) op_.call->note_unfinished(op_.encoder.bytes());
    if (op_.overwrites_input) early_digest_ = digest_of(op_.transfer.inputs);
    note_changed_windows(op_);

    inside_library_ = true;
    op_.lock.unlock();
    op_.result = call_library(*op_.description, *op_.invocation);
    op_.lock.lock();
    inside_library_ = false;

    op_.outcome.error = op_.invocation->returns_double ? MPI_SUCCESS : static_cast<int>(op_.result);
    op_.outcome.failed_poll = op_.poll_flag != nullptr && op_.outcome.error == MPI_SUCCESS && *op_.poll_flag == 0;
    exchange_results();
    if (op_.outcome.error != MPI_SUCCESS) {
      // A handle that the journal does not know was simply invalid.
      if (op_.outcome.unsupported == kForeignHandle) op_.outcome.unsupported = {};
      notice_failed_requests(op_);
    }
    store(op_.outcome.failed_poll || (op_.head.kind == CallKind::kLocal && !op_.invocation->returns_double));
    return op_.result;
  }

  Word replay() {
    op_.lock.unlock();
    const ServedCall& served = op_.call->serve();
    try {
      recording::FieldDecoder fields = compare(served);
      if (served.finished || fields.left() > 0) decode_outcome(fields);
      if (!op_.outcome.unsupported.empty()) op_.call->stop_unsupported(op_.outcome.unsupported);
      do_local_work(served.finished);
      if (!served.finished) op_.call->stop_unfinished();

      op_.lock.lock();
      op_.results.start_reading(fields);
      op_.unread_payload = served.payload;
      op_.result = op_.outcome.error;
      exchange_results();
      if (const size_t left = op_.unread_payload.size()) {
        op_.diverge(fmt::format("room for {} more bytes", left), "smaller buffers");
      }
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

  void check_sent_data() {
    if (op_.transfer.inputs.empty() || op_.head.form == CallForm::kPersistent) return;
    const uint32_t digest = early_digest_ ? *early_digest_ : digest_of(op_.transfer.inputs);
    if (op_.results.number(digest) == digest) return;
    op_.call->warn("sent data",
                   "the data that the rank sends differs from the recording: it holds addresses or uninitialised "
                   "bytes, or the rank has computed something else");
  }

  // The part that is the same in both directions.
  void exchange_results() {
    if (op_.invocation->returns_double) op_.result = op_.results.number(op_.result);
    if (op_.replaying && op_.overwrites_input && took_effect(op_.outcome.error))
      early_digest_ = digest_of(op_.transfer.inputs);
    exchange_windows(op_);
    if (!took_effect(op_.outcome.error)) return;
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
    const std::string expected = describe(recorded);
    const std::string found = describe(op_.head);
    op_.diverge(expected, found == expected ? found + " with other arguments" : found);
  }

  void decode_outcome(recording::FieldDecoder& fields) {
    decode(fields, op_.outcome);
    op_.ran_attribute_callback = fields.number(1) != 0;
    if (op_.outcome.handled_on) op_.handled_code = static_cast<int>(decode_integer(fields));
  }

  void do_local_work(bool finished) {
    // Under --startup, the real MPI_Init is what the user came for, whether or not it returned when recorded.
    const bool wanted = op_.ran_attribute_callback || (finished && op_.outcome.error == MPI_SUCCESS) ||
                        (op_.head.kind == CallKind::kInit && replays_startup());
    if (op_.local_work != nullptr && wanted) {
      op_.local_work(op_);
    } else if (op_.outcome.handled_on) {
      run_error_handler(*op_.outcome.handled_on, op_.handled_code);
    }
  }

  Operation& op_;
  Operation* outer_;
  std::optional<uint32_t> early_digest_;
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
  if (description.treatment == Treatment::kWatched || !invocation.leaves_record) return invocation.perform();
  if (description.treatment == Treatment::kHidden) {
    const OutsideProgram outside;
    return invocation.forward();
  }

  const void* site = program_site(entry);
  invocation.through_binding = site != entry.site;
  Call call(description.name.data(), site);
  switch (call.mode()) {
    case Mode::kRecord: return Journey(description, invocation, call).record();
    case Mode::kReplay: return Journey(description, invocation, call).replay();
    case Mode::kPassive: {
      const OutsideProgram outside;
      return call_library(description, invocation);
    }
    case Mode::kInert: break;
  }
  return invocation.forward();
}

}  // namespace mpirr::journal::mpi
