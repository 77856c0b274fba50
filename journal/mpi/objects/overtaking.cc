#include "journal/mpi/objects/overtaking.h"

#include "journal/mpi/objects/requests.h"

namespace mpirr::journal::mpi {
namespace {

void overtake(CommunicatorId communicator, const Envelope& matched, uint64_t posted) {
  RequestList& wildcards = state().wildcards;
  for (auto next = wildcards.begin(); next != wildcards.end() && next->posted < posted;) {
    Request& earlier = *next++;
    const Envelope& wanted = earlier.transfer.expected;
    if (earlier.communicator != communicator || (wanted.peer != format::kAnySource && wanted.peer != matched.peer) ||
        (wanted.tag != format::kAnyTag && wanted.tag != matched.tag))
      continue;
    earlier.unlink();
    state().overtaken.push_back(earlier);
  }
}

}  // namespace

[[gnu::noinline]] void note_received(Request& request, const std::optional<Envelope>& matched) {
  request.unlink();
  if (matched) overtake(request.communicator, *matched, request.posted);
}

[[gnu::noinline]] void find_overtaken(Operation& op) {
  if (op.outcome.matched) overtake(op.head.communicator, *op.outcome.matched, UINT64_MAX);
  RequestList& overtaken = state().overtaken;
  if (overtaken.empty()) return;
  for (Request* request : op.requests) {
    if (request != nullptr && op.consumes_requests) request->awaited = false;
  }
  for (auto next = overtaken.begin(); next != overtaken.end();) {
    Request& request = *next;
    const auto [is_known, has_failed, status] = request.awaited ? Peek() : peek_at(request.handle, request.comm);
    if (is_known && !count_of(status).cancelled) {
      const Envelope matched{status.MPI_SOURCE, status.MPI_TAG, count_of(status).bytes};
      op.outcome.overtaken.push_back({request.id, matched});
      overtake(request.communicator, matched, request.posted);
    }
    ++next;
    if (is_known) request.unlink();
  }
}

}  // namespace mpirr::journal::mpi
