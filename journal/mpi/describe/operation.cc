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
  context = no_context_.get();

  name(described);
  head.reduction = format::Reduction::kNone;
  head.communicator = format::kNoCommunicator;
  head.send.reset();
  head.receive.reset();
  head.root.reset();
  head.abort_code.reset();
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

uint64_t Operation::add(std::vector<Region>& regions, const Data& data) {
  if (data.count <= 0 || !may_be_datatype(data.type)) return 0;
  Layout& layout = layout_of(data.type);
  const uint64_t bytes = data.count * layout.size;
  if (bytes == 0) return 0;
  auto* const address = static_cast<std::byte*>(const_cast<void*>(data.buffer));
  if (!is_on_device(regions.emplace_back() = {address, bytes, &layout})) return bytes;
  regions.pop_back();
  cannot_replay("a buffer in device memory");
  return bytes;
}

void Operation::carry(const Region& region, uint64_t most) {
  if (region.bytes == 0 || most == 0) return;
  if (serves()) return restore(region, most);
  Region& stored = payload.emplace_back(region);
  stored.shorten(most);
  const bool is_packable = can_pack(stored);
  if (is_packable && is_readable(stored)) return;
  payload.pop_back();
  cannot_replay(is_packable ? "a buffer that reaches into memory which cannot be read"
                            : "a datatype with gaps and over 2 GiB in one element");
}

[[gnu::noinline]] void Operation::restore(Region region, uint64_t most) {
  region.shorten(most);
  if (region.bytes > unread_payload.size()) {
    diverge(fmt::format("room for {} more bytes", unread_payload.size()), fmt::format("a buffer of {}", region.bytes));
  }
  fill(region, unread_payload.first(region.bytes));
  unread_payload = unread_payload.subspan(region.bytes);
}

void Operation::exchange(MPI_Status& exchanged) {
  StatusCount count = serves() ? StatusCount{} : count_of(exchanged);
  results.exchange(exchanged.MPI_SOURCE, exchanged.MPI_TAG, exchanged.MPI_ERROR, count.bytes, count.cancelled);
  if (serves()) set_count(exchanged, count);
}

std::optional<Envelope> Operation::deliver(const Transfer& finished, const MPI_Status& reported) {
  using enum Transfer::Arrival;
  const uint64_t reported_bytes = count_of(reported).bytes;
  // After a truncation, libraries differ in what they have written and what they report.
  const bool counted = (finished.arrival == kCounted || finished.arrival == kMessage) && outcome.error == MPI_SUCCESS;
  for (const Region& region : finished.outputs) carry(region, counted ? reported_bytes : UINT64_MAX);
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

[[gnu::noinline]] void Operation::diverge(std::string_view expected, std::string_view found) {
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
