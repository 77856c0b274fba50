#include "journal/mpi/chaos/late_sends.h"

#include <atomic>
#include <deque>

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
// Spares the lock in nearly every rerun.
constinit std::atomic<bool> has_sent_late = false;

void start_late_send(LateSend& send, SentCopy& copy) {
  auto& [data, destination, tag, comm] = send;
  if (!is_readable(data)) {  // The fault is to be the library's.
    PMPI_Isend(data.address, static_cast<int>(data.bytes / data.layout->size), data.layout->type, destination, tag,
               comm, &copy.request);
    return;
  }
  RegionReader reader({&data, 1});
  while (copy.bytes.size() < data.bytes) std::ranges::copy(reader.next(), std::back_inserter(copy.bytes));
  PMPI_Isend(copy.bytes.data(), static_cast<int>(data.bytes), MPI_PACKED, destination, tag, comm, &copy.request);
}

}  // namespace

bool can_send_late(const Operation& op) {
  const std::vector<Region>& inputs = op.transfer.inputs;
  return op.head.form == CallForm::kNonblocking && op.head.send->peer < op.context->peers().size() &&
         inputs.size() == 1 && inputs[0].memory == Memory::kHost && inputs[0].bytes <= kLongestLateSend;
}

Word send_late(Operation& op) {
  op.mark(Mark::kSendsLate);
  has_sent_late = true;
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
  if (!has_sent_late) return;
  const std::lock_guard lock(state().mutex);
  for (LateSend& send : std::exchange(late_sends, {})) start_late_send(send, sent_copies.emplace_back());
  for (int is_sent = 1; !sent_copies.empty() && is_sent != 0;) {
    PMPI_Test(&sent_copies.front().request, &is_sent, MPI_STATUS_IGNORE);
    if (is_sent != 0) sent_copies.pop_front();
  }
  if (kind != CallKind::kFinalize) return;
  for (SentCopy& copy : sent_copies) PMPI_Request_free(&copy.request);
  std::ignore = new std::deque(std::exchange(sent_copies, {}));  // The library may still read them.
}

}  // namespace mpirr::journal::mpi
