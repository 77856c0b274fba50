#include "journal/mpi/objects/live_requests.h"

#include <algorithm>
#include <climits>

#include "journal/mpi/modes/modes.h"
#include "journal/mpi/objects/requests.h"
#include "journal/mpi/objects/stand_ins.h"

namespace mpirr::journal::mpi {
namespace {

int await_handle(Operation& op, MPI_Request& handle, bool frees, MPI_Status* status) {
  op.lock.unlock();
  int error = MPI_SUCCESS;
  {
    const WaitingForPeers waiting;
    if (frees) error = PMPI_Wait(&handle, status);
    for (int complete = frees ? 1 : 0; complete == 0 && error == MPI_SUCCESS;) {
      error = PMPI_Request_get_status(handle, &complete, status);
    }
  }
  op.lock.lock();
  return error;
}

// Completions mostly come in the order of their positions, so the search goes on from the last.
std::optional<size_t> find_position(const Operation& op, RequestId id, size_t& from) {
  for (size_t left = op.requests.size(); left > 0; --left, ++from) {
    from %= op.requests.size();
    if (op.requests[from] != nullptr && op.requests[from]->id == id) return from;
  }
  return std::nullopt;
}

Request* find_unnamed(RequestId id) {
  const auto orphan = std::ranges::find(state().orphans, id, &Request::id);
  return orphan != state().orphans.end() ? *orphan : request_with_id(id);
}

int post_substitute(Operation& op, Request& request, const format::Steer& steer) {
  const std::vector<Region>& outputs = request.transfer.outputs;
  const uint64_t count = outputs.empty() ? 0 : outputs[0].bytes / outputs[0].layout->size;
  if (count > INT_MAX) op.stop_unsupported("a persistent wildcard receive of over 2^31 elements");
  return PMPI_Irecv(count > 0 ? outputs[0].address : nullptr, static_cast<int>(count),
                    count > 0 ? outputs[0].layout->type : MPI_BYTE, steer.source, steer.tag, request.comm,
                    &request.substitute);
}

}  // namespace

int await_completions(Operation& op) {
  int first_error = MPI_SUCCESS;
  size_t from = 0;
  for (const format::Completion& completion : op.outcome.completions) {
    if (completion.request == op.outcome.new_request) continue;
    const std::optional<size_t> position = find_position(op, completion.request, from);
    Request* const request = position ? op.requests[*position] : find_unnamed(completion.request);
    if (request == nullptr || request->is_stand_in || completion.cancelled) continue;

    const bool has_substitute = request->substitute != MPI_REQUEST_NULL;
    const bool frees = position && op.consumes_requests && op.head.kind != CallKind::kRequestFree;
    MPI_Request& handle = has_substitute ? request->substitute : frees ? op.handles[*position] : request->handle;
    MPI_Status status{};
    const int error = await_handle(op, handle, frees || has_substitute, &status);
    if (first_error == MPI_SUCCESS) first_error = error;
    if (completion.matched && request->transfer.arrival == Transfer::Arrival::kMessage && error == MPI_SUCCESS) {
      expect_message(op, *completion.matched, status);
    }
  }
  return first_error;
}

[[gnu::noinline]] void end_live_request(Operation& op, size_t position) {
  const Request* request = op.requests[position];
  MPI_Request& handle = op.handles[position];
  const bool is_left = op.consumes_requests ? request != nullptr && !request->pending : request == nullptr;
  if (is_left && handle != MPI_REQUEST_NULL) await_handle(op, handle, op.consumes_requests, MPI_STATUS_IGNORE);
}

[[gnu::noinline]] void fit_handle(Operation& op, Request& request, MPI_Request& handle, bool was_shared) {
  Request* twin = nullptr;
  if (op.steering.withholds_request) {
    handle = MPI_REQUEST_NULL;
  } else if (was_shared && is_builtin_request(handle)) {
    return;
  } else if (was_shared ? receives_data(request) : is_shared(handle, twin)) {
    await_handle(op, handle, true, MPI_STATUS_IGNORE);
  } else if (int complete = 0; was_shared) {
    PMPI_Test(&handle, &complete, MPI_STATUS_IGNORE);  // If it goes on, the program's own wait ends it.
  } else if (op.is_marked(Mark::kArrivesEarly)) {
    await_handle(op, handle, false, MPI_STATUS_IGNORE);
  }
  if (handle != MPI_REQUEST_NULL) return;
  request.is_stand_in = !was_shared;
  request.handle = handle = was_shared ? finished_request() : stand_in_request();
}

int start_as_planned(Operation& op) {
  const std::span<const format::Steer> plan = op.steering.plan;
  for (size_t position = 0; position < op.requests.size(); ++position) {
    Request* const request = op.requests[position];
    const RequestId id = request != nullptr ? request->id : UINT64_MAX;
    auto steer = std::ranges::lower_bound(plan, id, {}, &format::Steer::subject);
    while (steer != plan.end() && steer->subject == id && steer->kind == format::Steer::Kind::kFollow) ++steer;
    int error = MPI_SUCCESS;
    if (request == nullptr || steer == plan.end() || steer->subject != id) {
      error = PMPI_Start(&op.handles[position]);
    } else if (steer->kind == format::Steer::Kind::kMatch) {
      error = post_substitute(op, *request, *steer);
    }
    if (error != MPI_SUCCESS) return error;
  }
  return MPI_SUCCESS;
}

void expect_message(Operation& op, const Envelope& recorded, const MPI_Status& found) {
  const uint64_t bytes = count_of(found).bytes;
  if (op.outcome.error != MPI_SUCCESS || bytes == recorded.bytes) return;
  op.diverge(fmt::format("a message of {} bytes from rank {} with tag {}", recorded.bytes, recorded.peer, recorded.tag),
             fmt::format("one of {}", bytes));
}

Word repeat_poll(Operation& op) {
  if (!op.steering.is_finished || op.poll_flag == nullptr) return op.invocation->perform();
  const WaitingForPeers waiting;
  for (;;) {
    const Word result = op.invocation->perform();
    if (static_cast<int>(result) != MPI_SUCCESS || *op.poll_flag != 0) return result;
  }
}

}  // namespace mpirr::journal::mpi
