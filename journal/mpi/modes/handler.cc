// Where each MPI call enters the module: it is described, and handed to its mode.

#include <dlfcn.h>

#include <algorithm>
#include <utility>

#include "journal/core/unrecorded_call.h"
#include "journal/mpi/chaos/late_sends.h"
#include "journal/mpi/chaos/twisted_call.h"
#include "journal/mpi/modes/call_site.h"
#include "journal/mpi/modes/modes.h"
#include "journal/mpi/objects/orphans.h"
#include "journal/mpi/objects/requests.h"
#include "journal/mpi/objects/windows.h"

namespace mpirr::journal::mpi {
namespace {

const auto kBlockingHook = reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "mpirr_blocking_call"));

bool may_block(const Description& description) {
  using enum CallKind;
  const CallKind kind = description.kind;
  return description.form == CallForm::kBlocking && kind != kLocal && kind != kAbort && kind != kStart &&
         kind != kCancel && kind != kRequestFree && kind != kOneSided;
}

bool needs_world(const Description& description) {
  return (description.kind >= CallKind::kSend && description.kind <= CallKind::kCollective) ||
         description.name == "MPI_Comm_rank" || description.name == "MPI_Comm_size";
}

[[gnu::noinline]] Word run_unrecorded(const Description& description, const Invocation& invocation) {
  const void* site = process_mode() >= Mode::kRecord ? program_site(invocation) : nullptr;
  UnrecordedCall call(description.name.data(), site);
  if (call.ordinal() != 0) {
    call.note(format::CallEncoder().head({.function = description.name, .other_arguments = call.ordinal()}).bytes());
  }
  if (description.treatment != Treatment::kHidden) return invocation.perform();
  const OutsideProgram outside;
  return invocation.forward();
}

// An Operation from the pool, with its clauses before the call run, and the state locked for as long as this lives.
class DescribedCall {
 public:
  DescribedCall(const Description& description, Invocation& invocation, Call& call)
      : op_(take_operation()), outer_(std::exchange(current_operation(), &op_)) {
    op_.begin(description, invocation, call);
    if (description.before != nullptr) description.before(op_);
    if (description.has_status) provide_status();
    op_.name(description);  // Again, so that the compiler knows what it encodes.
    op_.encoder.head(op_.head);
  }
  DescribedCall(const DescribedCall&) = delete;
  DescribedCall& operator=(const DescribedCall&) = delete;

  ~DescribedCall() {
    if (!op_.lock) op_.lock.lock();
    release_requests(op_);
    op_.transfer.clear();
    op_.payload.clear();
    current_operation() = outer_;
    op_.next_spare = std::exchange(state().spare_operations, &op_);
    const auto last_use = std::move(op_.lock);
  }

  [[nodiscard]] Operation& operation() const { return op_; }

 private:
  [[gnu::noinline]] static Operation& new_operation() { return *new Operation; }

  static Operation& take_operation() {
    std::unique_lock lock(state().mutex);
    Operation*& spare = state().spare_operations;
    Operation& op = spare != nullptr ? *spare : new_operation();
    spare = op.next_spare;
    op.lock = std::move(lock);
    return op;
  }

  [[gnu::noinline]] static MPI_Status* make_statuses(Operation& op) {
    op.own_statuses.assign(op.status_count, {});
    return op.own_statuses.data();
  }

  void provide_status() {
    auto& status = op_.last_argument<MPI_Status*>();
    if (status == MPI_STATUS_IGNORE) {
      status = op_.status_count <= 1 ? &(op_.own_status = {}) : make_statuses(op_);
    }
    op_.status = status;
  }

  Operation& op_;
  Operation* outer_;
};

[[gnu::noinline]] Word run_served(const Description& description, Invocation& invocation, Call& call) {
  const DescribedCall described(description, invocation, call);
  return described.operation().is_live() ? steer_call(described.operation()) : serve_call(described.operation());
}

[[gnu::noinline]] Word run_passively(const Description& description, const Invocation& invocation) {
  const OutsideProgram outside;
  free_orphans();
  abandon_shared_windows();
  if (chaos::orders != nullptr) {
    start_late_sends(description.kind);
    meet_if_due(description, invocation);
  }
  return call_library(description, invocation);
}

}  // namespace

WaitingForPeers::WaitingForPeers() {
  if (kBlockingHook != nullptr) kBlockingHook(1);
}

WaitingForPeers::~WaitingForPeers() {
  if (kBlockingHook != nullptr) kBlockingHook(0);
}

Word call_library(const Description& description, const Invocation& invocation) {
  if (kBlockingHook == nullptr || !may_block(description)) return invocation.perform();
  const WaitingForPeers waiting;
  return invocation.perform();
}

Word handle(const Description& description, const Entry& entry) {
  Invocation invocation{entry};
  if (description.always != nullptr) description.always(invocation);
  if (outside_program()) return invocation.forward();
  if (description.treatment != Treatment::kJournalled) return run_unrecorded(description, invocation);
  if (!invocation.leaves_record) return invocation.perform();

  const void* site = program_site(entry);
  invocation.through_binding = site != entry.site;
  // The library will end the process, which must have left a journal by then.
  if (needs_world(description) && !state().has_world) claim_rank();
  Call call(description.name.data(), site, entry.stack,
            description.kind != CallKind::kLocal && description.form != CallForm::kPoll);
  switch (call.mode()) {
    case Mode::kRecord: return store_call(description, DescribedCall(description, invocation, call).operation());
    case Mode::kReplay: return run_served(description, invocation, call);
    case Mode::kPassive: return run_passively(description, invocation);
    case Mode::kInert: break;
  }
  return invocation.forward();
}

}  // namespace mpirr::journal::mpi
