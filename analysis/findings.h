#pragma once

// What `check` finds, and what `why` gives as leads.

#include <map>
#include <set>

#include "analysis/sites.h"

namespace mpirr::analysis {

struct Finding {
  enum class Severity : uint8_t { kError, kNote };

  std::string_view kind;  // As docs/check.md lists them.
  Severity severity = Severity::kError;
  std::set<int> ranks;
  int rank = 0;       // The one to look at.
  uint64_t call = 0;  // Of that rank, or 0.
  const symbols::SourceLocation* location = nullptr;
  std::string text;    // Sentences, about the first time.
  uint64_t count = 1;  // How often it happened at these lines.
  std::string command;

  [[nodiscard]] bool is_error() const { return severity == Severity::kError; }
};

// A call of one rank.
struct CallPlace {
  int rank = 0;
  uint64_t call = 0;
  SiteId site = 0;
};

// Keeps one finding for each kind and pair of sites.
class Findings {
 public:
  explicit Findings(Sites& sites) : sites_(&sites) {}

  // `text` is called only for the first of its like.
  template <typename Text>
  Finding& add(std::string_view kind, Finding::Severity severity, const CallPlace& place, SiteId other, Text text,
               uint64_t count = 1) {
    const auto [known, is_new] = places_.try_emplace({kind, place.site, other}, all_.size());
    if (is_new) all_.push_back({kind, severity, {}, place.rank, place.call, &sites_->location(place.site), text(), 0});
    Finding& finding = all_[known->second];
    finding.ranks.insert(place.rank);
    finding.count += count;
    return finding;
  }
  template <typename Text>
  Finding& error(std::string_view kind, const CallPlace& place, SiteId other, Text text) {
    return add(kind, Finding::Severity::kError, place, other, text);
  }
  void add(Finding finding) { all_.push_back(std::move(finding)); }

  // "rank 2's MPI_Send at solver.c:88"
  std::string describe(const CallPlace& place) {
    return "rank " + std::to_string(place.rank) + "'s " + sites_->describe(place.site);
  }
  std::string describe_first(const CallPlace& place) { return "R" + describe(place).substr(1); }
  [[nodiscard]] Sites& sites() const { return *sites_; }
  std::vector<Finding> take() { return std::move(all_); }

 private:
  Sites* sites_;
  std::vector<Finding> all_;
  std::map<std::tuple<std::string_view, SiteId, SiteId>, size_t> places_;
};

}  // namespace mpirr::analysis
