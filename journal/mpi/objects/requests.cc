#include "journal/mpi/objects/requests.h"

#include <algorithm>
#include <utility>

#include "journal/mpi/describe/clauses.h"
#include "journal/mpi/objects/contexts.h"
#include "journal/mpi/objects/live_requests.h"
#include "journal/mpi/objects/misuse.h"
#include "journal/mpi/objects/overtaking.h"
#include "journal/mpi/objects/stand_ins.h"
#include "journal/mpi/objects/windows.h"

namespace mpirr::journal::mpi {
namespace {

Request* find_request(MPI_Request handle) {
  const auto found = state().requests.find(key_of(handle));
  return found == state().requests.end() ? nullptr : found->second;
}

// MPICH gives a communicator that has no handler the world's, but reports the fatal one; so that cannot be put back.
bool needs_quieting(MPI_Comm comm) {
  const bool is_predefined = comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF;
  if (kOpenMpi || comm == MPI_COMM_NULL || (is_predefined && !state().has_world)) return false;
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  PMPI_Comm_get_errhandler(comm, &handler);
  const bool is_fatal = handler == MPI_ERRORS_ARE_FATAL;
  PMPI_Errhandler_free(&handler);
  return !is_fatal || comm == MPI_COMM_WORLD;
}

Request& new_request() {
  std::vector<Request*>& spare = state().spare_requests;
  if (spare.empty()) return *new Request;
  Request& request = *spare.back();
  spare.pop_back();
  return request;
}

void unregister(const Request& request) {
  const auto found = state().requests.find(key_of(request.handle));
  if (found != state().requests.end() && found->second == &request) state().requests.erase(found);
}

// Finishes a request that the library has completed without the program's asking. False if it has not.
bool finish_unasked(Operation& op, Request& request) {
  MPI_Status status{};
  int complete = 0;
  if (op.stores()) PMPI_Request_get_status(request.handle, &complete, &status);
  op.results.exchange(complete);
  if (complete == 0) return false;
  op.exchange(status);
  finish(op, request, status);
  return true;
}

[[gnu::noinline]] void finish_shared(Operation& op, Request& request) {
  watch_quick_send(request);
  if (!request.pending) return;
  if (!receives_data(request)) return finish(op, request, {});
  if (!finish_unasked(op, request)) op.cannot_replay(kForeignHandle);
}

}  // namespace

bool is_shared(MPI_Request handle, Request*& twin) {
  if (is_builtin_request(handle)) return true;
  std::unordered_set<HandleKey>& shared = state().shared_requests;
  if (!shared.empty() && shared.contains(key_of(handle))) return true;
  twin = find_request(handle);
  if (twin != nullptr && twin->awaited) twin = nullptr;
  if (twin != nullptr) shared.insert(key_of(handle));
  return twin != nullptr;
}

[[gnu::noinline]] Request* request_with_id(RequestId id) {
  for (const auto& [handle, request] : state().requests) {
    if (request->id == id) return request;
  }
  return nullptr;
}

// If the message was too long, MPICH (4.0 to 5.0) raises the error here too, on any of three communicators.
Peek peek_at(MPI_Request request, MPI_Comm comm) {
  Peek seen;
  int complete = 0;
  const auto ask = [&](MPI_Comm) { return PMPI_Request_get_status(request, &complete, &seen.status); };
  const auto quietly = [](MPI_Comm on, auto inner) {
    return [=](MPI_Comm) { return needs_quieting(on) ? returning_errors(on, inner) : inner(on); };
  };
  seen.has_failed = quietly(comm, quietly(MPI_COMM_WORLD, quietly(MPI_COMM_SELF, ask)))(comm) != MPI_SUCCESS;
  seen.is_complete = complete != 0;
  return seen;
}

bool receives_data(const Request& request) {
  return !request.transfer.outputs.empty() || request.transfer.arrival != Transfer::Arrival::kWhole;
}

void finish(Operation& op, Request& request, const MPI_Status& status) {
  format::Completion completion{request.id, std::nullopt, request.cancelling && count_of(status).cancelled};
  if (!completion.cancelled) completion.matched = op.deliver(request.transfer, status);
  if (request.window) end_fetch(op, *request.window, request.fetch);
  request.pending = request.cancelling = false;
  if (op.serves()) return;
  check_send(request);
  op.outcome.completions.push_back(completion);
  if (request.posted != 0) note_received(request, completion.matched);
}

void finish_failed(Operation& op, Request& request) {
  const Transfer::Arrival arrival = std::exchange(request.transfer.arrival, Transfer::Arrival::kWhole);
  finish(op, request, {});
  request.transfer.arrival = arrival;
}

Request& take_from_program(Operation& op, size_t position) {
  Request& request = *std::exchange(op.requests[position], nullptr);
  unregister(request);
  if (op.has_stand_ins() || request.is_stand_in) retire_request(request.handle);
  if (request.came_early && op.stores()) ++op.details.quick_ends;
  op.handles[position] = MPI_REQUEST_NULL;
  return request;
}

void forget(Request& request) {
  if (request.posted != 0) request.unlink();
  static_cast<RequestFlags&>(request) = {};
  request.transfer.clear();
  request.sent.region = {};
  request.window.reset();
  state().spare_requests.push_back(&request);
}

[[gnu::noinline]] void free_foreign(Operation& op, size_t position, int (*end)(MPI_Request*)) {
  MPI_Request& handle = op.handles[position];
  if (op.stores() || handle == MPI_REQUEST_NULL) return;
  if (is_finished_request(handle)) {
    handle = MPI_REQUEST_NULL;
    return;
  }
  op.lock.unlock();
  end(&handle);
  op.lock.lock();
}

void make_request(Operation& op) {
  MPI_Request& handle = *op.last_argument<MPI_Request*>();
  if (op.stores()) op.outcome.new_request = ++state().last_request;
  const bool persistent = op.head.form == CallForm::kPersistent;
  Request& request = new_request();
  static_cast<RequestFlags&>(request) = {
      .id = op.outcome.new_request,
      .communicator = op.head.communicator,
      .handle = handle,
      .persistent = persistent,
      .is_message = op.head.kind >= CallKind::kSend && op.head.kind <= CallKind::kMatchedReceive,
      .pending = !persistent};
  if (op.fetches_from) {
    request.fetch = begin_fetch(op);
    request.window = op.context;
  }
  if (!persistent && op.stores()) watch_send(op, request);
  if (!persistent) op.transfer.inputs.clear();
  std::swap(request.transfer, op.transfer);

  Request* twin = nullptr;
  const bool shared = op.results.number(op.stores() && !persistent && is_shared(handle, twin)) != 0;
  if (op.has_stand_ins()) request.handle = handle = shared ? finished_request() : stand_in_request();
  if (op.steers() && !persistent) fit_handle(op, request, handle, shared);
  if (!shared) {
    state().requests[key_of(handle)] = &request;
    if (is_wildcard(request)) request.comm = handle_of<MPI_Comm>(op.context->handle);
    if (op.stores() && !persistent) note_posted(request);
    if (op.is_marked(Mark::kArrivesEarly)) request.came_early = request.is_unreaped = finish_unasked(op, request);
    return;
  }
  const RequestId twin_id = op.results.number(twin != nullptr ? twin->id : 0);
  if (op.serves() && twin_id != 0) twin = request_with_id(twin_id);
  if (twin != nullptr) finish_shared(op, *twin);
  finish_shared(op, request);
  forget(request);
  if (twin == nullptr || op.serves()) return;  // In a replay it has a handle of its own.
  unregister(*twin);
  forget(*twin);
}

void release_requests(Operation& op) {
  for (Request* request : op.requests) {
    if (request != nullptr && op.consumes_requests) request->awaited = false;
  }
  op.requests.clear();
}

namespace clauses {

void inspects(Operation& op, MPI_Request* handles, int count) {
  op.handles = handles;
  for (int position = 0; handles != nullptr && position < count; ++position) {
    Request* request = op.requests.emplace_back(find_request(handles[position]));
    if (request != nullptr && (request->pending || op.head.kind == CallKind::kStart)) {
      op.head.requests.push_back(request->id);
    }
    if (request == nullptr && handles[position] != MPI_REQUEST_NULL) ++op.unknown_handles;
  }
  if (count != 1) op.mix(count);
}

void awaits(Operation& op, MPI_Request* handles, int count) {
  inspects(op, handles, count);
  op.consumes_requests = true;
  for (Request* request : op.requests) {
    if (request != nullptr) request->awaited = true;
  }
}

void completes(Operation& op, int position, int status) {
  if (position < 0 || static_cast<size_t>(position) >= op.requests.size()) throw Error("a call completes no request");
  MPI_Status& reported = op.status[status];
  MPI_Request& handle = op.handles[position];
  Request* request = op.requests[position];
  if (request == nullptr && op.consumes_requests) {
    free_foreign(op, position, [](MPI_Request* foreign) { return PMPI_Wait(foreign, MPI_STATUS_IGNORE); });
  }
  op.exchange(reported);
  const bool in_status = op.outcome.error != MPI_SUCCESS && op.status_count > 1;
  if (in_status && reported.MPI_ERROR == MPI_ERR_PENDING) return;
  if (op.steers()) end_live_request(op, position);
  if (request != nullptr && request->pending) finish(op, *request, reported);
  if (request != nullptr) request->is_unreaped = !op.consumes_requests;
  // Open MPI also frees a persistent request if it fails.
  const bool gone = op.outcome.error == MPI_SUCCESS ? request != nullptr && !request->persistent
                                                    : op.results.number(handle == MPI_REQUEST_NULL) != 0;
  if (gone && request != nullptr && op.consumes_requests) forget(take_from_program(op, position));
}

void completes_all(Operation& op) {
  for (int position = 0; position < static_cast<int>(op.requests.size()); ++position) completes(op, position, position);
}

void completes_one(Operation& op, int* index) {
  op.results.exchange(*index);
  if (*index == MPI_UNDEFINED) return op.exchange(*op.status);
  completes(op, *index);
}

void completes_some(Operation& op, int* count, int* indices) {
  op.results.exchange(*count);
  if (*count > static_cast<int>(op.requests.size())) throw Error("a call completes more requests than it has");
  for (int i = 0; i < *count; ++i) {
    op.results.exchange(indices[i]);
    completes(op, indices[i], i);
  }
}

void starts(Operation& op, MPI_Request* handles, int count) {
  inspects(op, handles, count);
  op.overwrites_input = true;
  for (const Request* request : op.requests) {
    if (request == nullptr) return op.cannot_replay(kForeignHandle);
    const std::vector<Region>& inputs = request->transfer.inputs;
    op.transfer.inputs.insert(op.transfer.inputs.end(), inputs.begin(), inputs.end());
  }
}

void started(Operation& op) {
  for (size_t position = 0; position < op.requests.size(); ++position) {
    Request* request = op.requests[position];
    if (request == nullptr) continue;
    request->pending = true;
    request->is_unreaped = false;
    if (op.stores()) note_posted(*request);
    // Open MPI replaces a request that it is still using, as after a buffered send.
    if (op.handles[position] != request->handle) {
      unregister(*request);
      request->handle = op.handles[position];
      state().requests[key_of(request->handle)] = request;
    }
  }
}

void polls_partition(Operation& op, int partition) {
  op.mix(partition);
  op.steering.perform = repeat_poll;
}

void partition_arrives(Operation& op, int partition) {
  const Request* request = op.requests[0];
  if (request == nullptr || !request->pending || request->transfer.outputs.empty()) return;
  if (partition < 0 || partition >= request->transfer.partitions) return;
  Region part = request->transfer.outputs[0];
  part.bytes /= request->transfer.partitions;
  part.address += partition * static_cast<int64_t>(part.bytes / part.layout->size) * part.layout->extent;
  op.carry(part);
}

void cancels(Operation& op) {
  if (op.requests[0] != nullptr) {
    op.requests[0]->cancelling = true;
  } else if (op.serves() && !is_finished_request(*op.handles)) {
    op.lock.unlock();
    PMPI_Cancel(op.handles);
    op.lock.lock();
  }
}

}  // namespace clauses
}  // namespace mpirr::journal::mpi
