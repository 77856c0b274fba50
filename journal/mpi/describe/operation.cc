#include "journal/mpi/describe/operation.h"

#include <algorithm>

namespace mpirr::journal::mpi {

[[gnu::noinline]] uint64_t Results::read_number(uint64_t most) {
  const uint64_t value = in_.number(most);
  if (source_ == Source::kCopied) out_.number(value);
  return value;
}

[[gnu::noinline]] uint64_t Results::read_word() {
  const auto value = in_.fixed<uint64_t>();
  if (source_ == Source::kCopied) out_.raw(format::bytes_of(value));
  return value;
}

[[gnu::noinline]] std::string_view Results::read_text() {
  const std::string_view value = in_.text();
  if (source_ == Source::kCopied) out_.text(value);
  return value;
}

// Assigning fresh structures would be shorter, but took a tenth of the time of recording a call.
void Operation::begin(const Description& described, Invocation& invoked, Call& journalled) {
  static constinit OperationFlags fresh;
  static_cast<OperationFlags&>(*this) = fresh;
  description = &described;
  invocation = &invoked;
  call = &journalled;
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
  outcome.overtaken.clear();
  outcome.turn = 0;
  outcome.has_details = false;

  results.start_writing();
  if (journalled.mode() == Mode::kReplay) begin_served();
  encoder.truncate(0);
}

[[gnu::noinline]] void Operation::begin_served() {
  library = reruns() ? Library::kLive : Library::kStandIn;
  results.set_source(call->is_to_be_stored() ? Source::kCopied : Source::kServed);
  steering = {};
}

uint64_t Operation::add(std::vector<Region>& regions, const Data& data) {
  if (data.count <= 0 || !may_be_datatype(data.type)) return 0;
  Layout& layout = layout_of(data.type);
  const uint64_t bytes = data.count * layout.size;
  if (bytes == 0) return 0;
  auto* const address = static_cast<std::byte*>(const_cast<void*>(data.buffer));
  const Memory memory = memory_at(handle_of<void*>(key_of(address) + layout.first_byte));
  if (memory == Memory::kOtherDevice) {
    cannot_replay("a buffer in device memory that is neither CUDA's nor HIP's");
  } else {
    regions.emplace_back() = {.address = address, .bytes = bytes, .layout = &layout, .memory = memory};
  }
  return bytes;
}

void Operation::carry(const Region& region, uint64_t most) {
  if (region.bytes == 0 || most == 0) return;
  each_way([&] { serves() ? restore(region, most) : store(region, most); });
}

void Operation::store(const Region& region, uint64_t most) {
  if (!call->keeps_data()) return;
  if (region.memory != Memory::kHost) return store_from_device(region, most);
  Region& stored = payload.emplace_back(region);
  stored.shorten(most);
  const bool is_packable = can_pack(stored);
  if (is_packable && is_readable(stored)) return;
  payload.pop_back();
  cannot_replay(is_packable ? kUnreadableBuffer : "a datatype with gaps and over 2 GiB in one element");
}

[[gnu::noinline]] void Operation::store_from_device(Region region, uint64_t most) {
  region.shorten(most);
  if (payload.empty()) host_copies_.clear();
  std::optional<HostCopy> copy = HostCopy::of(region);
  copy ? store(host_copies_.emplace_back(std::move(*copy)).region(), most) : cannot_replay(kUncopiedBuffer);
}

[[gnu::noinline]] void Operation::restore(Region region, uint64_t most) {
  region.shorten(most);
  if (is_live() && unread_payload.empty()) return;
  const Bytes recorded = take_payload(region.bytes);
  if (has_stand_ins()) hand_over(region, recorded);
}

void Operation::hand_over(const Region& region, Bytes bytes) {
  if (region.memory == Memory::kHost) return fill(region, bytes);
  if (!HostCopy::fill_device(region, bytes)) stop_unsupported(kUncopiedBuffer);
}

Bytes Operation::take_payload(uint64_t size) {
  if (size > unread_payload.size()) {
    diverge(fmt::format("room for {} more bytes", unread_payload.size()), fmt::format("a buffer of {}", size));
  }
  return std::exchange(unread_payload, unread_payload.subspan(size)).first(size);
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
  const uint64_t most = counted ? reported_bytes : UINT64_MAX;
  for (const Region& region : finished.outputs) {
    finished.choice == Choice::kNone ? carry(region, most) : carry_choice(finished.choice, region, most);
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
