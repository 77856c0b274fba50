#include "analysis/rank_journal.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "format/type_signature.h"

namespace mpirr::analysis {

fs::path journal_path(const recording::RecordedRank& rank) {
  if (const std::optional<fs::path> path = rank.journal_path()) return *path;
  throw Error("rank {} has no journal of MPI calls: {}", rank.start.rank, rank.why_no_journal());
}

const symbols::SourceLocation& RankJournal::locate(format::CallSite site) {
  const symbols::SourceLocation*& location = sites_[{site.module, site.offset}];
  if (location != nullptr) return *location;
  const format::CallPath whole = path(site);
  if (whole.script.empty()) located_modules_.insert(whole.sites[0].module);
  return *(location = &resolver_->call_path(*rank_, modules_, whole));
}

std::map<uint64_t, std::string> RankJournal::signatures() const {
  const auto is_basic = [](char type) { return type > 0 && static_cast<size_t>(type) < format::kBasicTypes.size(); };
  std::map<uint64_t, std::string> found;
  for (const format::Remark& remark : remarks_) {
    if (remark.kind == format::Remark::Kind::kType && std::ranges::all_of(remark.text, is_basic))
      found[remark.number] = remark.text;
  }
  return found;
}

std::string RankJournal::label(const format::Communicator& communicator) {
  if (communicator.id <= format::kSelf) return communicator.id == format::kWorld ? "world" : "self";
  if (!names_) {
    names_.emplace();
    for (const format::Remark& remark : remarks_) {
      if (remark.kind == format::Remark::Kind::kName) (*names_)[remark.number] = printable(remark.text);
    }
  }
  const auto name = names_->find(communicator.id);
  return fmt::format("{}#{:04x}", name != names_->end() ? name->second : "", communicator.identity & 0xffff);
}

std::string RankJournal::describe(const format::CallRecord& call, const format::CallReader& calls) {
  const format::Communicator* communicator = calls.communicator(call.communicator);
  return format::describe(call, communicator != nullptr ? label(*communicator) : "");
}

std::string RankJournal::describe(const format::CallRecord& call) {
  if (call.communicator <= format::kSelf) return format::describe(call);
  if (!makers_) makers_.emplace(reader_);
  while (makers_->communicator(call.communicator) == nullptr && makers_->next() != nullptr) continue;
  return describe(call, *makers_);
}

std::vector<std::string> RankJournal::source_problems() const {
  std::vector<std::string> problems;
  for (const uint32_t module : located_modules_) {
    if (module - 1 >= modules_.size()) continue;
    std::string problem = resolver_->problem(modules_[module - 1]);
    if (!problem.empty()) problems.push_back(std::move(problem));
  }
  return problems;
}

std::optional<uint64_t> RankJournal::end_ns() const {
  if (!rank_->end && !rank_->running) return std::nullopt;
  const auto end = static_cast<uint64_t>(rank_->end ? rank_->end->time_ns : opened_ns_);
  return std::max(end - std::min(end, reader_.header().start_unix_ns), reader_.header().last_ns);
}

}  // namespace mpirr::analysis
