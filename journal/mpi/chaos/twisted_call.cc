#include "journal/mpi/chaos/twisted_call.h"

#include "journal/mpi/chaos/contests.h"
#include "journal/mpi/chaos/late_sends.h"
#include "journal/mpi/describe/clauses.h"
#include "journal/mpi/modes/modes.h"
#include "journal/mpi/modes/posting.h"
#include "journal/mpi/objects/contexts.h"
#include "journal/mpi/objects/requests.h"

namespace mpirr::journal::mpi {
namespace {

// The processes of another job know nothing of our barriers.
bool is_within_job(MPI_Comm comm) {
  MPI_Group world = MPI_GROUP_NULL;
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  const auto lies_in_world = [&](int (*group_of)(MPI_Comm, MPI_Group*)) {
    MPI_Group members = MPI_GROUP_NULL;
    MPI_Group outsiders = MPI_GROUP_NULL;
    group_of(comm, &members);
    PMPI_Group_difference(members, world, &outsiders);
    const bool has_outsiders = number_of(PMPI_Group_size, outsiders) > 0;
    if (has_outsiders) PMPI_Group_free(&outsiders);
    PMPI_Group_free(&members);
    return !has_outsiders;
  };
  const bool answer = lies_in_world(PMPI_Comm_group) &&
                      (number_of(PMPI_Comm_test_inter, comm) == 0 || lies_in_world(PMPI_Comm_remote_group));
  PMPI_Group_free(&world);
  return answer;
}

// Counts a communicator's collectives, alike in all members. An attribute does that even after the journal has ended.
uint64_t take_meeting_turn(MPI_Comm comm) {
  static const int key = [] {
    int made = MPI_KEYVAL_INVALID;
    const auto leave_out = [](MPI_Comm, int, void*, void*, void*, int* is_copied) -> int {
      *is_copied = 0;
      return MPI_SUCCESS;
    };
    PMPI_Comm_create_keyval(
        leave_out, [](MPI_Comm, int, void*, void*) -> int { return MPI_SUCCESS; }, &made, nullptr);
    return made;
  }();
  void* count = nullptr;
  int is_set = 0;
  PMPI_Comm_get_attr(comm, key, &count, &is_set);
  const uint64_t turn = is_set != 0 ? key_of(count) : 0;
  PMPI_Comm_set_attr(comm, key, handle_of<void*>(turn + 1));
  return turn;
}

Word send_twisted(Operation& op, const SiteTurn& turn, Word (*ask)(Operation&)) {
  if (op.head.send_mode != SendMode::kStandard || op.head.send->peer < 0 || !can_substitute(op)) {
    start_late_sends(op.head.kind);
    return ask(op);
  }
  if (const auto twist = turn.draw(Twist::Kind::kUnbuffered)) {
    chaos::note(*twist, op.head.function);
    op.is_unbuffered = true;
    // Each has the arguments of the function that it stands for.
    op.invocation->target = op.head.form == CallForm::kBlocking      ? reinterpret_cast<void*>(PMPI_Ssend)
                            : op.head.form == CallForm::kNonblocking ? reinterpret_cast<void*>(PMPI_Issend)
                                                                     : reinterpret_cast<void*>(PMPI_Ssend_init);
  }
  // Another thread may be waiting inside the library, where the standard promises progress.
  if (!op.is_unbuffered && can_send_late(op) && !may_have_rivals()) {
    const auto twist = turn.draw(Twist::Kind::kLateSend);
    if (twist) chaos::note(*twist, op.head.function);
    if (twist || has_late_sends()) return send_late(op);
  }
  start_late_sends(op.head.kind);
  return ask(op);
}

void await_early_arrival(Operation& op, const SiteTurn& turn) {
  const auto twist = turn.draw(Twist::Kind::kEarlyReceive);
  const auto patience = twist ? chaos::patience_for(*twist) : std::nullopt;
  if (!patience || op.transfer.outputs.empty() || op.transfer.outputs[0].memory != Memory::kHost) return;
  const uint64_t start = chaos::now_us();
  MPI_Request request = *op.last_argument<MPI_Request*>();
  Peek seen;
  while (!(seen = peek_at(request)).is_complete && chaos::now_us() - start < *patience) chaos::nap(kContestNapUs);
  chaos::charge(*twist, chaos::now_us() - start);
  if (!seen.is_complete || seen.has_failed) return;
  op.mark(Mark::kArrivesEarly);
  chaos::note(*twist, op.head.function);
}

}  // namespace

Word twist_call(Operation& op, Word (*ask)(Operation&)) {
  const CallKind kind = op.head.kind;
  if (kind == CallKind::kLocal) return ask(op);
  const format::TwistSite site = format::twist_site(op.head.function, key_of(op.call->site()));
  const SiteTurn turn{site, chaos::turn_at(site)};
  // Even the first thread to post a message needs a turn, since another may overtake it in a pause.
  op.may_race |= posts_message(*op.description) && may_have_rivals();
  if (op.head.send || kind == CallKind::kStart)
    chaos::pause_if_due(Twist::Kind::kPauseBefore, site, turn.number, op.head.function);
  if (kind != CallKind::kSend && !leaves_sends_late(op)) start_late_sends(op.head.kind);
  meet_if_due(*op.description, *op.invocation);

  const Word result = kind == CallKind::kSend ? send_twisted(op, turn, ask) : hold_contest(op, turn, ask);
  const bool has_worked = static_cast<int>(result) == MPI_SUCCESS;
  if (has_worked && op.poll_flag != nullptr && *op.poll_flag == 0) return result;
  chaos::end_turn_at(site);
  if (has_worked && kind == CallKind::kReceive && op.head.form == CallForm::kNonblocking) await_early_arrival(op, turn);
  chaos::pause_if_due(Twist::Kind::kPauseAfter, site, turn.number, op.head.function);
  return result;
}

void meet_if_due(const Description& description, const Invocation& invocation) {
  if (invocation.meeting == nullptr || description.form != CallForm::kBlocking) return;
  MPI_Comm comm = *invocation.meeting;
  if (comm == MPI_COMM_NULL || !state().has_world || !chaos::orders->has(Twist::Kind::kSynchronized)) return;
  const std::string name = format::operation_name({.function = description.name});
  const auto twist = chaos::orders->draw(Twist::Kind::kSynchronized, format::twist_site(name), take_meeting_turn(comm));
  if (!twist || !is_within_job(comm)) return;
  chaos::note(*twist, description.name);
  const WaitingForPeers waiting;
  PMPI_Barrier(comm);
}

namespace clauses {

void may_meet(Invocation& call, const MPI_Comm& comm) { call.meeting = &comm; }

}  // namespace clauses
}  // namespace mpirr::journal::mpi
