#include "journal/mpi/modes/turns.h"

#include <chrono>
#include <condition_variable>

namespace mpirr::journal::mpi {
namespace {

// Guarded by the state's lock.
uint64_t turns = 0;
uint64_t served_turns = 0;
uint64_t last_storing_turn = 0;
bool is_out_of_order = false;

// So many turns are over whenever this thread gets to its next call, in a replay too.
[[gnu::tls_model("initial-exec")]] thread_local uint64_t implied_turns = 0;

std::condition_variable_any& turn_ended() {
  static auto& condition = *new std::condition_variable_any;
  return condition;
}

}  // namespace

[[gnu::noinline]] void take_turn(Operation& op) {
  op.mark(Mark::kTakesTurn);
  const uint64_t awaited = op.stores_for_others ? turns : last_storing_turn;
  if (awaited > implied_turns) {
    op.mark(Mark::kAwaitsTurns);
    op.awaited_turns = implied_turns = awaited;
  }
  if (implied_turns == turns++) ++implied_turns;
  if (op.stores_for_others) last_storing_turn = turns;
}

// The other thread may be waiting for a mutex that this one holds. Time is counted in steps, so that a stop in a
// debugger does not use it up.
void await_turn(Operation& op) {
  constexpr std::chrono::milliseconds kStep(100);
  std::unique_lock lock(state().mutex);
  const auto may_go_on = [&] { return served_turns >= op.awaited_turns || is_out_of_order; };
  for (auto left = op.call->patience(); !turn_ended().wait_for(lock, kStep, may_go_on); left -= kStep) {
    if (left > kStep) continue;
    is_out_of_order = true;
    op.call->warn("turns",
                  "the threads make their calls in another order than recorded, so from here on windows and fetches "
                  "may hold other values than they did");
  }
}

void end_turn() {
  ++served_turns;
  turn_ended().notify_all();
}

}  // namespace mpirr::journal::mpi
