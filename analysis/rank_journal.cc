#include "analysis/rank_journal.h"

#include <algorithm>

#include "base/error.h"

namespace mpirr::analysis {

fs::path journal_path(const recording::RecordedRank& rank) {
  if (const std::optional<fs::path> path = rank.journal_path()) return *path;
  throw Error("rank {} has no journal of MPI calls: {}", rank.start.rank, rank.why_no_journal());
}

const symbols::SourceLocation& RankJournal::locate(format::CallSite site) {
  const symbols::SourceLocation*& location = sites_[{site.module, site.offset}];
  if (location == nullptr) location = &resolver_->call_site(*rank_, modules_, site);
  return *location;
}

std::vector<std::string> RankJournal::source_problems() const {
  std::vector<std::string> problems;
  uint32_t done = 0;
  for (const auto& [site, location] : sites_) {
    if (site.first > modules_.size() || std::exchange(done, site.first) == site.first) continue;
    std::string problem = resolver_->problem(modules_[site.first - 1]);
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
