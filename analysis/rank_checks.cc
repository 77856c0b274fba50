#include "analysis/rank_checks.h"

#include <fmt/format.h>

#include "analysis/mpi_errors.h"
#include "base/text.h"

namespace mpirr::analysis {
namespace {

// Fewer may simply have been in use when a rank failed.
constexpr uint64_t kManyHandles = 500;

}  // namespace

void RankChecks::begin_rank(const RankJournal& journal, const format::CallReader& /*calls*/) {
  own_ = {&journal};
  own_.knows_quick_ends = journal.reader().header().version > 1;
  for (const format::Remark& remark : journal.remarks()) {
    own_.remarks.emplace(remark.kind == format::Remark::Kind::kChangedBuffer ? remark.number : remark.call, &remark);
  }
}

CallPlace RankChecks::place(const format::CallRecord& call) {
  return {own_.journal->rank(), call.number, findings_->sites().add(*own_.journal, call.function, call.site)};
}

void RankChecks::begun(const Operation& operation, const format::CallRecord& by) {
  if (operation.kind != Operation::Kind::kReceive || operation.address == 0) return;
  const Buffer buffer{operation.address + operation.bytes, operation.order, place(by)};
  auto other = own_.buffers.lower_bound(buffer.end);
  if (other == own_.buffers.begin() || (--other)->second.end <= operation.address) {
    own_.buffers.emplace(operation.address, buffer);
    return;
  }
  const CallPlace& earlier = other->second.receive;
  findings_->error("overlapping-receives", buffer.receive, earlier.site, [&] {
    return fmt::format("{} receives into memory that its {} is still to fill.",
                       findings_->describe_first(buffer.receive), findings_->sites().describe(earlier.site));
  });
}

void RankChecks::finished(const Operation& operation, const format::CallRecord& /*by*/,
                          const format::Completion& /*how*/) {
  if (operation.address == 0) return;
  const auto found = own_.buffers.find(operation.address);
  if (found != own_.buffers.end() && found->second.order == operation.order) own_.buffers.erase(found);
}

void RankChecks::called(const format::CallRecord& call) {
  if (!own_.remarks.empty() && !call.folded) {
    const auto [first, last] = own_.remarks.equal_range(call.number);
    for (auto remark = first; remark != last; ++remark) report_remark(*remark->second, call);
  }
  if (call.error != 0 && call.finished) {
    findings_->add("returned-error", Finding::Severity::kNote, place(call), 0, [&] {
      return fmt::format("{} returned {}.", findings_->describe_first(place(call)),
                         name_error(*own_.journal, call.error));
    });
  }
  if (call.kind == format::CallKind::kLocal) return;
  follow_requests(call);
  for (const format::Communicator& made : call.new_communicators) {
    if (made.id > format::kSelf) own_.communicators[made.id] = {place(call), noun_of(made.kind)};
  }
  if (call.kind == format::CallKind::kCollective &&
      (call.function.ends_with("_free") || call.function.ends_with("_close") ||
       call.function.ends_with("_disconnect"))) {
    own_.communicators.erase(call.communicator);
  }
  own_.has_finalized |= call.kind == format::CallKind::kFinalize && call.function == "MPI_Finalize";
}

void RankChecks::follow_requests(const format::CallRecord& call) {
  if (call.new_request != 0 && call.form == format::CallForm::kPersistent) {
    own_.persistent[call.new_request] = {place(call), "persistent request"};
  } else if (call.new_request != 0) {
    own_.requests[call.new_request] = {place(call), call.details.address};
  }
  for (const format::RequestId request : call.requests) {
    if (call.kind == format::CallKind::kStart && call.error == 0) own_.requests[request] = {place(call)};
    if (call.kind != format::CallKind::kRequestFree) continue;
    if (const auto freed = own_.requests.extract(request)) own_.buffers.erase(freed.mapped().address);
    own_.persistent.erase(request);
  }
  for (const format::Completion& completion : call.completions) {
    const auto request = own_.requests.extract(completion.request);
    if (!request || call.form != format::CallForm::kNonblocking) continue;
    ++own_.quick_requests;
    own_.quick_sites[request.mapped().begun.site] = request.mapped().begun;
  }
  own_.quick_requests -= std::min<uint64_t>(own_.quick_requests, call.details.quick_ends);
  if (own_.quick_requests == 0) own_.quick_sites.clear();
}

void RankChecks::report_remark(const format::Remark& remark, const format::CallRecord& call) {
  using enum format::Remark::Kind;
  const CallPlace here = place(call);
  const auto report = [&](std::string_view kind, const std::string& what) {
    findings_->error(kind, here, 0, [&] { return fmt::format("{} {}.", findings_->describe_first(here), what); });
  };
  if (remark.kind == kChangedBuffer)
    report("changed-send-buffer", "had its buffer changed before its request was completed");
  if (remark.kind == kOverlap) report("overlapping-buffers", "sends from and receives into memory that overlaps");
  if (remark.kind == kBeyondFrame) {
    report("buffer-overrun",
           fmt::format("is given {} bytes on the stack, which reach past the end of their function's variables",
                       remark.number));
  }
  if (remark.kind == kOwnSizes) report("size-mismatch", printable(remark.text));
}

void RankChecks::end_rank() {
  if (own_.has_finalized) report_open_requests();
  report_leaks(own_.has_finalized);
}

void RankChecks::report_open_requests() {
  std::map<uint64_t, CallPlace> by_call;
  for (const auto& [id, request] : own_.requests) by_call[request.begun.call] = request.begun;
  for (const auto& [call, begun] : by_call) {
    findings_->error("incomplete-request", begun, 0, [&, &place = begun] {
      return fmt::format("{} began a request that was neither completed nor freed before MPI_Finalize.",
                         findings_->describe_first(place));
    });
  }
  if (own_.quick_requests == 0 || !own_.knows_quick_ends) return;
  // They all had one handle, so that it is not known which it is.
  const CallPlace& first = own_.quick_sites.begin()->second;
  const auto text = [&] {
    const size_t others = own_.quick_sites.size() - 1;
    return fmt::format("{}{} began a request that was neither completed nor freed before MPI_Finalize.",
                       findings_->describe_first(first),
                       others == 0   ? ""
                       : others == 1 ? ", or its " + findings_->sites().describe(own_.quick_sites.rbegin()->first) + ","
                                     : fmt::format(", or a call at one of {} other lines,", others));
  };
  findings_->add("incomplete-request", Finding::Severity::kError, first, 0, text, own_.quick_requests);
}

void RankChecks::report_leaks(bool has_finalized) {
  std::map<SiteId, std::pair<Made, uint64_t>> leaks;
  const auto count = [&](const Made& made, uint64_t number) {
    leaks.try_emplace(made.place.site, made, 0).first->second.second += number;
  };
  for (const auto& [id, made] : own_.persistent) count(made, 1);
  for (const auto& [id, made] : own_.communicators) count(made, 1);
  for (const format::Remark& remark : own_.journal->remarks()) {
    if (remark.kind != format::Remark::Kind::kLeak) continue;
    const bool is_group = remark.text == "group";
    const SiteId site = findings_->sites().add(*own_.journal, is_group ? "call" : "MPI_Type_commit", remark.site);
    count({{own_.journal->rank(), 0, site}, is_group ? "group" : "datatype"}, remark.number);
  }
  for (const auto& [site, leak] : leaks) {
    const Made& made = leak.first;
    const uint64_t number = leak.second;
    if (!has_finalized && number < kManyHandles) continue;
    const auto text = [&] {
      return fmt::format("{} made {} {}{} never freed.", findings_->describe_first(made.place), number, made.noun,
                         number == 1 ? " that was" : "s that were");
    };
    findings_->add(number < kManyHandles ? "leak" : "large-leak", Finding::Severity::kNote, made.place, 0, text);
  }
}

}  // namespace mpirr::analysis
