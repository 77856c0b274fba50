#include "format/call_record.h"

#include <algorithm>
#include <array>
#include <cctype>

namespace mpirr::format {
namespace {

std::string peer_text(int peer) {
  switch (peer) {
    case kAnySource: return "any";
    case kProcNull: return "MPI_PROC_NULL";
    case kIsRoot: return "MPI_ROOT";
    default: return std::to_string(peer);
  }
}

std::string communicator_text(CommunicatorId id) {
  if (id == kWorld) return "world";
  return id == kSelf ? "self" : '#' + std::to_string(id);
}

}  // namespace

Members Members::all(int size) {
  Members members;
  members.append({0, 1, size});
  return members;
}

void Members::push_back(int world_rank) {
  if (!runs_.empty()) {
    Run& last = runs_.back();
    if (last.count == 1) last.stride = world_rank - last.first;
    if (last.first + int64_t{last.stride} * last.count == world_rank) {
      ++last.count;
      ++ends_.back();
      return;
    }
  }
  append({world_rank, 1, 1});
}

void Members::append(Run run) {
  ends_.push_back(size() + run.count);
  runs_.push_back(run);
}

int Members::world_rank(int rank) const {
  if (rank < 0 || rank >= size()) return kOutsider;
  const auto end = std::upper_bound(ends_.begin(), ends_.end(), rank);
  const Run& run = runs_[end - ends_.begin()];
  return run.first + run.stride * (rank - (*end - run.count));
}

std::optional<int> Members::rank_of(int world_rank) const {
  int before = 0;
  for (const Run& run : runs_) {
    const int64_t distance = int64_t{world_rank} - run.first;
    const int64_t step = run.stride == 0 ? 0 : distance / run.stride;
    if (step >= 0 && step < run.count && step * run.stride == distance) return before + static_cast<int>(step);
    before += run.count;
  }
  return std::nullopt;
}

std::string operation_name(const CallHead& call) {
  std::string_view name = call.function;
  name.remove_prefix(name.find('_') + 1);
  if (name.ends_with("_c")) name.remove_suffix(2);
  if (call.form == CallForm::kPersistent && name.ends_with("_init")) name.remove_suffix(5);
  std::string operation(name);
  if (call.form != CallForm::kNonblocking) return operation;
  // MPI marks the form with a letter before the verb: MPI_Ibcast, MPI_Rput, MPI_File_iread, MPI_Comm_idup.
  if (name.size() > 1 && (name[0] == 'I' || call.kind == CallKind::kOneSided)) {
    operation.erase(0, 1);
    operation[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(operation[0])));
  } else if (const size_t mark = name.find("_i"); mark != std::string_view::npos) {
    operation.erase(mark + 1, 1);
  }
  return operation;
}

std::string_view reduction_name(Reduction reduction) {
  constexpr std::array<std::string_view, 16> kNames = {
      "",        "a user operation", "MPI_MAX",  "MPI_MIN",  "MPI_SUM",    "MPI_PROD",   "MPI_LAND",    "MPI_BAND",
      "MPI_LOR", "MPI_BOR",          "MPI_LXOR", "MPI_BXOR", "MPI_MINLOC", "MPI_MAXLOC", "MPI_REPLACE", "MPI_NO_OP"};
  return kNames.at(static_cast<size_t>(reduction));
}

std::string describe(const CallHead& call, std::string_view label) {
  std::string arguments;
  const auto add = [&](std::string_view name, std::string_view value) {
    arguments.append(arguments.empty() ? "" : ", ").append(name).append("=").append(value);
  };
  const auto add_envelope = [&](std::string_view peer, const Envelope& envelope) {
    const bool on_window = call.kind == CallKind::kOneSided || call.kind == CallKind::kWindowSync;
    const bool probes = call.kind == CallKind::kProbe || call.kind == CallKind::kMatchedProbe;
    add(on_window ? "target" : peer, peer_text(envelope.peer));
    if (!on_window) add("tag", envelope.tag == kAnyTag ? "any" : std::to_string(envelope.tag));
    if (!probes && call.kind != CallKind::kWindowSync) add("bytes", std::to_string(envelope.bytes));
  };
  if (call.send) add_envelope("dest", *call.send);
  if (call.receive) add_envelope("source", *call.receive);
  if (call.bytes) add("bytes", std::to_string(*call.bytes));
  if (call.reduction != Reduction::kNone) add("op", reduction_name(call.reduction));
  if (call.root) add("root", peer_text(*call.root));
  if (call.communicator != kNoCommunicator) add("comm", label.empty() ? communicator_text(call.communicator) : label);
  if (call.abort_code) add("code", std::to_string(*call.abort_code));
  if (call.requests.size() == 1) add("request", std::to_string(call.requests[0]));
  if (call.requests.size() > 1) add("requests", std::to_string(call.requests.size()));
  return std::string(call.function) + '(' + arguments + ')';
}

}  // namespace mpirr::format
