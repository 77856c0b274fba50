#include "journal/mpi/objects/orphans.h"

#include <algorithm>

#include "journal/mpi/describe/clauses.h"
#include "journal/mpi/objects/requests.h"

namespace mpirr::journal::mpi {
namespace {

// Returns how many. `ends` may run the library, and so the program's error handler, which may make more.
template <typename Ends>
size_t drop_orphans_if(Ends ends) {
  std::vector<Request*>& orphans = state().orphans;
  size_t dropped = 0;
  for (Request* orphan : std::exchange(orphans, {})) {
    if (!ends(*orphan)) {
      orphans.push_back(orphan);
      continue;
    }
    if (process_mode() != Mode::kReplay || (reruns() && !orphan->is_stand_in)) PMPI_Request_free(&orphan->handle);
    forget(*orphan);
    ++dropped;
  }
  return dropped;
}

void deliver_orphan(Operation& op, Request& orphan, MPI_Status status) {
  op.exchange(status);
  finish(op, orphan, status);
}

}  // namespace

// The ordinal and the status of each, and then 0.
[[gnu::noinline]] void exchange_orphans(Operation& op) {
  if (op.serves()) {
    while (const RequestId id = op.is_marked(Mark::kEndsOrphans) ? op.results.number(0) : 0) {
      const auto is_next = [&](Request& orphan) { return orphan.id == id && (deliver_orphan(op, orphan, {}), true); };
      if (drop_orphans_if(is_next) == 0) op.diverge("the call to complete a freed receive", "that there is none");
    }
    return;
  }
  if (op.head.kind == CallKind::kLocal) return;
  const size_t completed = drop_orphans_if([&](Request& orphan) {
    MPI_Status status{};
    int complete = 0;
    PMPI_Request_get_status(orphan.handle, &complete, &status);
    if (complete == 0) return false;
    op.results.number(orphan.id);
    deliver_orphan(op, orphan, status);
    return true;
  });
  if (completed == 0) return;
  op.results.number(0);
  op.mark(Mark::kEndsOrphans);
  op.stores_for_others = true;
}

void free_orphans() {
  const std::lock_guard lock(state().mutex);
  if (!state().orphans.empty()) drop_orphans_if([](const Request&) { return true; });
}

namespace clauses {

// The last chance to ask about a receive is before it is freed.
void abandons(Operation& op, MPI_Request* handle) {
  awaits(op, handle, 1);
  const Request* request = op.requests.empty() ? nullptr : op.requests[0];
  if (op.serves() || request == nullptr || !request->pending || !receives_data(*request)) return;
  int complete = 0;
  MPI_Status status{};
  PMPI_Request_get_status(request->handle, &complete, &status);
  if (complete != 0) op.last_status = status;
  // Freeing a collective in progress is an error, which is the library's to raise.
  op.skips_library = complete == 0 && !request->cancelling && request->transfer.arrival != Transfer::Arrival::kWhole;
}

void abandoned(Operation& op) {
  Request* request = op.requests[0];
  if (request == nullptr) return free_foreign(op, 0, PMPI_Request_free);
  if (request->pending && receives_data(*request)) {
    if (op.results.number(op.last_status.has_value()) != 0) {
      deliver_orphan(op, *request, op.last_status.value_or(MPI_Status{}));
    } else if (!request->cancelling) {
      if (!op.skips_library) op.cannot_replay("MPI_Request_free of a collective that is still in progress");
      if (op.skips_library || op.serves()) return state().orphans.push_back(&take_from_program(op, 0));
    }
  }
  if (op.steers() && !request->is_stand_in) PMPI_Request_free(op.handles);
  forget(take_from_program(op, 0));
}

// The library waits here for the requests of what is ending, and would wait for ever for ours.
void ends_orphans(Operation& op) {
  const size_t pending = drop_orphans_if([&](const Request& orphan) {
    return op.head.kind == CallKind::kFinalize || orphan.communicator == op.head.communicator;
  });
  // After MPI_Finalize, programs hardly read a buffer; they do leave receives that nothing will match.
  if (pending > 0 && op.head.function != "MPI_Finalize") op.cannot_replay("a call that waits for a freed receive");
}

}  // namespace clauses
}  // namespace mpirr::journal::mpi
