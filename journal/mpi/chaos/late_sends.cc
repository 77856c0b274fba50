#include "journal/mpi/chaos/late_sends.h"

#include <deque>

#include "journal/core/probe.h"

namespace mpirr::journal::mpi {
namespace {

constexpr uint64_t kLongestLateSend = 64 << 10;

struct LateSend {
  Region data;
  int destination;
  int tag;
  MPI_Comm comm;
};

struct SentCopy {
  std::vector<std::byte> bytes;
  MPI_Request request = MPI_REQUEST_NULL;
};

// Both under the state's lock.
std::vector<LateSend>& late_sends = *new std::vector<LateSend>;
std::deque<SentCopy>& sent_copies = *new std::deque<SentCopy>;

}  // namespace

bool can_send_late(const Operation& op) {
  const std::vector<Region>& inputs = op.transfer.inputs;
  return op.head.form == CallForm::kNonblocking && op.head.send->peer < op.context->peers().size() &&
         inputs.size() == 1 && inputs[0].memory == Memory::kHost && inputs[0].range() != nullptr &&
         inputs[0].bytes <= kLongestLateSend;
}

Word send_late(Operation& op) {
  op.mark(Mark::kSendsLate);
  const int destination = std::exchange(op.argument<int>(3), MPI_PROC_NULL);
  const Word result = op.invocation->forward();
  const std::lock_guard lock(state().mutex);
  if (static_cast<int>(result) == MPI_SUCCESS)
    late_sends.push_back({op.transfer.inputs.at(0), destination, op.argument<int>(4), op.argument<MPI_Comm>(5)});
  return result;
}

bool has_late_sends() {
  const std::lock_guard lock(state().mutex);
  return !late_sends.empty();
}

void start_late_sends(CallKind kind) {
  const std::lock_guard lock(state().mutex);
  for (auto& [data, destination, tag, comm] : std::exchange(late_sends, {})) {
    SentCopy& copy = sent_copies.emplace_back();
    // If the buffer is gone, the fault is to be the library's.
    const bool is_there = can_read(data.range(), data.bytes);
    if (is_there) copy.bytes.assign(data.range(), data.range() + data.bytes);
    PMPI_Isend(is_there ? copy.bytes.data() - data.layout->first_byte : data.address,
               static_cast<int>(data.bytes / data.layout->size), data.layout->type, destination, tag, comm,
               &copy.request);
  }
  for (int is_sent = 1; !sent_copies.empty() && is_sent != 0;) {
    PMPI_Test(&sent_copies.front().request, &is_sent, MPI_STATUS_IGNORE);
    if (is_sent != 0) sent_copies.pop_front();
  }
  if (kind != CallKind::kFinalize) return;
  for (SentCopy& copy : sent_copies) PMPI_Request_free(&copy.request);
  std::ignore = new std::deque(std::exchange(sent_copies, {}));  // The library may still read them.
}

}  // namespace mpirr::journal::mpi
