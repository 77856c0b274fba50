#include "journal/mpi/modes/failures.h"

#include <algorithm>
#include <array>

#include "journal/mpi/describe/clauses.h"
#include "journal/mpi/objects/requests.h"

namespace mpirr::journal::mpi {
namespace {

[[gnu::noinline]] int class_of(int error) {
  int error_class = MPI_SUCCESS;
  PMPI_Error_class(error, &error_class);
  return error_class;
}

// Each by its position plus one and whether its handle is gone, and then 0.
void end_failed_requests(Operation& op, bool has_tried) {
  const auto end = [&](size_t position, bool is_gone) {
    Request* request = op.requests[position];
    if (request == nullptr) op.diverge("the call to end a request", "none");
    if (request->pending) finish_failed(op, *request);
    if (op.results.number(is_gone) != 0) forget(take_from_program(op, position));
  };
  if (op.serves()) {
    while (const size_t place = op.results.number(0, op.requests.size())) end(place - 1, false);
    return;
  }
  for (size_t position = 0; op.consumes_requests && position < op.requests.size(); ++position) {
    const Request* request = op.requests[position];
    if (request == nullptr) continue;
    const bool is_gone = op.handles[position] == MPI_REQUEST_NULL;
    if (is_gone || (has_tried && request->persistent && op.requests.size() == 1)) {
      end(op.results.number(position + 1) - 1, is_gone);
    }
  }
  op.results.number(0);
}

}  // namespace

bool was_refused(int error) {
  constexpr std::array kClasses = {MPI_ERR_BUFFER, MPI_ERR_COUNT, MPI_ERR_TYPE,    MPI_ERR_TAG,     MPI_ERR_COMM,
                                   MPI_ERR_RANK,   MPI_ERR_ROOT,  MPI_ERR_REQUEST, MPI_ERR_OP,      MPI_ERR_ARG,
                                   MPI_ERR_FILE,   MPI_ERR_WIN,   MPI_ERR_GROUP,   MPI_ERR_TOPOLOGY};
  return std::ranges::count(kClasses, class_of(error)) > 0;
}

bool took_effect(int error) {
  if (error == MPI_SUCCESS) return true;
  const int error_class = class_of(error);
  return error_class == MPI_ERR_TRUNCATE || error_class == MPI_ERR_IN_STATUS;
}

[[gnu::noinline]] void exchange_failure(Operation& op) {
  const bool has_tried = !took_effect(op.outcome.error) && !was_refused(op.outcome.error);
  if (has_tried && op.head.form == CallForm::kBlocking && !op.fetches_from) {
    for (const Region& output : op.transfer.outputs) op.carry(output);
  }
  if (!took_effect(op.outcome.error) && op.status_count == 1 && clauses::is_there(op, op.status)) {
    op.exchange(*op.status);
  }
  end_failed_requests(op, has_tried);
  if (op.description->failed != nullptr) op.description->failed(op);
}

}  // namespace mpirr::journal::mpi
