#include "journal/mpi/objects/misuse.h"

#include <fmt/format.h>

#include <map>

#include "format/journal_checksum.h"
#include "journal/mpi/describe/clauses.h"
#include "journal/mpi/modes/call_site.h"
#include "journal/mpi/objects/digest.h"
#include "journal/mpi/objects/signatures.h"

namespace mpirr::journal::mpi {
namespace {

using RemarkKind = format::Remark::Kind;

// Of a longer send buffer only so much at each end is looked at again. docs/check.md states it.
constexpr size_t kWatchedEnd = 4096;
constexpr size_t kMostQuickSends = 64;

struct Ledger {
  std::vector<SentBuffer> quick_sends;  // Since the last call that may have completed one.
  std::multimap<std::pair<Handle, HandleKey>, const void*> sites;
};
Ledger& the_ledger = *new Ledger;

uint64_t ends_digest(Bytes buffer) {
  const Bytes first = buffer.first(kWatchedEnd);
  const Bytes last = buffer.last(kWatchedEnd);
  const bool is_there = can_read(first.data(), kWatchedEnd) && can_read(last.data(), kWatchedEnd);
  return is_there ? format::checksum(first, format::checksum(last, 0)) : 0;
}

[[gnu::noinline]] void check_buffer(SentBuffer& sent) {
  const Region region = std::exchange(sent.region, {});
  const bool is_long = region.bytes > 2 * kWatchedEnd;
  const uint64_t digest = is_long ? ends_digest(region.hull()) : digest_of({&region, 1}).value_or(0);
  if (digest != sent.digest) remark(RemarkKind::kChangedBuffer, sent.call);
}

[[gnu::noinline]] void tell_of_overlap() { remark(RemarkKind::kOverlap, 0); }

[[gnu::noinline]] void tell_of_overrun(uint64_t bytes) { remark(RemarkKind::kBeyondFrame, bytes); }

void check_frames(const Region& region, std::span<const ReturnSlot> slots) {
  const uintptr_t start = key_of(region.range());
  if (slots.empty() || start == 0 || start + region.bytes <= key_of(slots[0].place)) return;
  for (const ReturnSlot& slot : slots) {
    if (key_of(slot.place) - start < region.bytes) return tell_of_overrun(region.bytes);
  }
}

bool overlap(const Region& one, const Region& other) {
  const std::byte* first = one.range();
  const std::byte* second = other.range();
  return first != nullptr && second != nullptr && first < second + other.bytes && second < first + one.bytes;
}

}  // namespace

void note_details(Operation& op) {
  const auto& inputs = op.transfer.inputs;
  const auto& outputs = op.transfer.outputs;
  if (!inputs.empty()) {
    op.details.sent_type = signature_of(inputs);
    check_frames(inputs.back(), op.call->return_slots());
  }
  if (outputs.empty()) return;
  check_frames(outputs.back(), op.call->return_slots());
  op.details.received_type = signature_of(outputs);
  if (op.head.receive && (op.head.form != CallForm::kBlocking || !state().requests.empty())) {
    op.details.address = key_of(outputs[0].range());
  }
  if (inputs.size() == 1 && !op.overwrites_input && overlap(inputs[0], outputs[0])) tell_of_overlap();
}

void watch_send(Operation& op, Request& request) {
  if (op.transfer.inputs.size() != 1 || !op.digest || op.overwrites_input) return;
  Region& region = op.transfer.inputs[0];
  const bool is_long = region.bytes > 2 * kWatchedEnd;
  if (region.memory != Memory::kHost || (is_long && region.range() == nullptr)) return;
  request.sent.digest = is_long ? ends_digest(region.hull()) : *op.digest;
  request.sent.call = op.call->number();
  request.sent.region = std::move(region);
}

void check_send(Request& request) {
  if (request.sent.region.bytes != 0) check_buffer(request.sent);
}

void watch_quick_send(Request& request) {
  if (request.sent.region.bytes == 0) return;
  if (the_ledger.quick_sends.size() < kMostQuickSends) the_ledger.quick_sends.push_back(request.sent);
  request.sent.region = {};
}

// It is not known which have ended. But none had before this call, so all must still be as they were.
[[gnu::noinline]] void note_quick_ends(Operation& op) {
  size_t left = 0;
  for (size_t i = 0; i < op.requests.size(); ++i) {
    left += op.requests[i] == nullptr && op.handles[i] != MPI_REQUEST_NULL ? 1 : 0;
  }
  op.details.quick_ends = op.unknown_handles - std::min(left, op.unknown_handles);
  if (op.outcome.failed_poll) return;
  // Another thread may have completed one, and not yet have come here.
  if (op.consumes_requests && !has_started_threads()) std::ranges::for_each(the_ledger.quick_sends, check_buffer);
  the_ledger.quick_sends.clear();
}

void note_made(Handle kind, HandleKey key, const void* site) {
  // A datatype may be committed twice, but each reference to a group is to be freed.
  if (kind == Handle::kGroup || !the_ledger.sites.contains({kind, key})) the_ledger.sites.insert({{kind, key}, site});
}

void note_freed(Handle kind, HandleKey key) {
  const auto found = the_ledger.sites.find({kind, key});
  if (found != the_ledger.sites.end()) the_ledger.sites.erase(found);
}

namespace clauses {

void commits_datatype(Invocation& call, const MPI_Datatype* type) {
  if (outside_program() || type == nullptr) return;
  const void* site = program_site(call);
  const std::lock_guard lock(state().mutex);
  note_made(Handle::kDatatype, key_of(*type), site);
}

void frees_group(Invocation& /*call*/, const MPI_Group* group) {
  if (outside_program() || group == nullptr) return;
  const std::lock_guard lock(state().mutex);
  note_freed(Handle::kGroup, key_of(*group));
}

void gives_up(Invocation& /*call*/, int code) {
  const Operation* op = current_operation();
  int has_finalized = 0;
  PMPI_Finalized(&has_finalized);
  // Outside of MPI's lifetime, the code is just an exit status.
  const bool is_class = (state().has_world || !state().sessions.empty()) && has_finalized == 0;
  if (is_class && (op == nullptr || !op->head.abort_code)) remark(RemarkKind::kFatalError, code);
}

void reports_leaks(Operation& /*op*/) {
  std::map<std::pair<Handle, const void*>, uint64_t> counts;
  for (const auto& [handle, site] : the_ledger.sites) ++counts[{handle.first, site}];
  for (const auto& [made, count] : counts) {
    remark(RemarkKind::kLeak, count, made.first == Handle::kGroup ? "group" : "datatype", made.second);
  }
}

void names_key(HandleKey handle, const char* name) {
  if (outside_program() || name == nullptr) return;
  const std::lock_guard lock(state().mutex);
  const Context* context = state().contexts.find(handle);
  if (context != nullptr) remark(RemarkKind::kName, context->id, {name, strnlen(name, MPI_MAX_OBJECT_NAME)});
}

void expects_equal(Operation& op, const Data& sent, const Data& received) {
  const uint64_t given = size_of(sent);
  const uint64_t room = size_of(received);
  if (given != room && op.stores()) {
    remark(RemarkKind::kOwnSizes, 0, fmt::format("sends {} bytes where it receives {}", given, room));
  }
}

void reaches(Operation& op, const Data& origin, const Data& target, MPI_Aint displacement) {
  const uint64_t bytes = size_of(target);
  if (bytes == 0 || !op.stores() || op.head.send->peer == format::kProcNull) return;
  Layout& layout = layout_of(target.type);
  const Bytes hull = Region{.bytes = bytes, .layout = &layout}.hull();
  op.details.extent = key_of(hull.data()) + hull.size();
  op.details.displacement = displacement;
  (op.transfer.outputs.empty() ? op.details.received_type : op.details.sent_type) = signature_of(layout);
  // As with a message, the room may be larger than the data.
  const auto [given, room] =
      op.transfer.outputs.empty() ? std::pair(size_of(origin), bytes) : std::pair(bytes, size_of(origin));
  if (given > room) remark(RemarkKind::kOwnSizes, 0, fmt::format("moves {} bytes into room for {}", given, room));
}

}  // namespace clauses
}  // namespace mpirr::journal::mpi
