#include "journal/mpi/describe/operation.h"

#include <algorithm>

namespace mpirr::journal::mpi {

// Assigning fresh structures would be shorter, but took a tenth of the time of recording a call.
void Operation::begin(const Description& described, const Invocation& invoked, Call& journalled) {
  static constinit OperationFlags fresh;
  static_cast<OperationFlags&>(*this) = fresh;
  description = &described;
  invocation = &invoked;
  call = &journalled;
  if (journalled.mode() == Mode::kReplay) {
    library = Library::kStandIn;
    source = Source::kServed;
  }
  last_fetch = state().last_fetch;
  context = no_context_;

  head.function = described.name;
  head.kind = described.kind;
  head.form = described.form;
  head.send_mode = described.send_mode;
  head.reduction = format::Reduction::kNone;
  head.communicator = format::kNoCommunicator;
  head.send = head.receive = std::nullopt;
  head.root = head.abort_code = std::nullopt;
  head.bytes.reset();
  head.other_arguments = 0;
  head.requests.clear();

  outcome.error = MPI_SUCCESS;
  outcome.failed_poll = false;
  outcome.matched.reset();
  outcome.new_request = 0;
  outcome.completions.clear();
  outcome.new_communicators.clear();
  outcome.handled_on.reset();
  outcome.unsupported = {};

  results.start_writing();
  encoder.truncate(0);
}

void Operation::add(std::vector<Region>& regions, const Data& data) {
  const uint64_t bytes = size_of(data);
  if (bytes == 0) return;
  const Region& region = regions.emplace_back(
      Region{static_cast<std::byte*>(const_cast<void*>(data.buffer)), bytes, &layout_of(data.type)});
  if (!is_on_device(region)) return;
  regions.pop_back();
  cannot_replay("a buffer in device memory");
}

void Operation::carry(Region region) {
  if (region.bytes == 0) return;
  if (!can_pack(region)) return cannot_replay("a datatype with gaps and over 2 GiB in one element");
  if (stores()) {
    if (!is_readable(region)) return cannot_replay("a buffer that reaches into memory which cannot be read");
    return payload.push_back(std::move(region));
  }
  if (region.bytes > unread_payload.size()) {
    diverge(fmt::format("room for {} more bytes", unread_payload.size()), fmt::format("a buffer of {}", region.bytes));
  }
  fill(region, unread_payload.first(region.bytes));
  unread_payload = unread_payload.subspan(region.bytes);
}

void Operation::exchange(MPI_Status& exchanged) {
  StatusCount count = serves() ? StatusCount{} : count_of(exchanged);
  results.exchange(exchanged.MPI_SOURCE);
  results.exchange(exchanged.MPI_TAG);
  results.exchange(exchanged.MPI_ERROR);
  results.exchange(count.bytes);
  results.exchange(count.cancelled);
  if (serves()) set_count(exchanged, count);
}

std::optional<Envelope> Operation::deliver(const Transfer& finished, const MPI_Status& reported) {
  using enum Transfer::Arrival;
  const uint64_t reported_bytes = count_of(reported).bytes;
  // After a truncation, libraries differ in what they have written and what they report.
  const bool counted = (finished.arrival == kCounted || finished.arrival == kMessage) && outcome.error == MPI_SUCCESS;
  for (Region region : finished.outputs) {
    if (counted) region.shorten(reported_bytes);
    carry(std::move(region));
  }
  if (finished.arrival == kMessage) return Envelope{reported.MPI_SOURCE, reported.MPI_TAG, reported_bytes};
  return finished.arrival == kExpected ? std::optional(finished.expected) : std::nullopt;
}

void Operation::cannot_replay(std::string_view what) {
  if (stores()) outcome.unsupported = what;
}

void Operation::stop_unsupported(std::string_view what) {
  if (lock) lock.unlock();
  call->stop_unsupported(what);
}

void Operation::diverge(std::string_view expected, std::string_view found) {
  if (lock) lock.unlock();
  call->diverge(expected, found);
}

Operation*& current_operation() {
  [[gnu::tls_model("initial-exec")]] thread_local Operation* current = nullptr;
  return current;
}

// Invalid negative values must not pass for one of ours.
int neutral_rank(int rank) {
  if (rank >= 0) return rank;
  if (rank == MPI_ANY_SOURCE) return format::kAnySource;
  if (rank == MPI_PROC_NULL) return format::kProcNull;
  return rank == MPI_ROOT ? format::kIsRoot : std::min(rank, format::kIsRoot - 1);
}

int neutral_tag(int tag) { return tag == MPI_ANY_TAG ? format::kAnyTag : tag; }

}  // namespace mpirr::journal::mpi
