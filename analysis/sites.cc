#include "analysis/sites.h"

#include <fmt/format.h>

#include "base/text.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"

namespace mpirr::analysis {

SiteId Sites::add(const RankJournal& journal, std::string_view function, format::CallSite site) {
  using format::checksum;
  using format::kGoldenRatio;
  using format::text_bytes;
  if (std::exchange(last_rank_, journal.rank()) != journal.rank()) of_last_rank_.clear();
  // A reader keeps one copy of each function's name.
  const uint64_t own_key =
      (site.offset * kGoldenRatio + site.module) * kGoldenRatio + reinterpret_cast<uintptr_t>(function.data());
  const auto [own, is_new_here] = of_last_rank_.try_emplace(own_key);
  if (!is_new_here) return own->second;

  const format::CallPath path = journal.path(site);
  uint64_t script = checksum(text_bytes(function), 0);
  for (const format::ScriptFrame& frame : path.script) {
    script = checksum(text_bytes(file_name(frame.file)), script * kGoldenRatio + frame.line);
  }
  uint64_t key = script;
  for (const auto [module, offset] : path.sites) {
    const std::string_view name =
        module - 1 < journal.modules().size() ? file_name(journal.modules()[module - 1].path) : "";
    key = checksum(text_bytes(name), key * kGoldenRatio + offset);
  }
  const auto [known, is_new] = by_key_.try_emplace(key, sites_.size());
  if (is_new) sites_.push_back({function, key, path.script.empty() ? key : script, journal.rank(), site});
  return own->second = known->second;
}

const symbols::SourceLocation& Sites::location(SiteId site) {
  Site& wanted = sites_[site];
  if (wanted.location != nullptr) return *wanted.location;
  if (!open_ || open_->journal.rank() != wanted.rank) {
    open_ = std::make_unique<OpenRank>(recording_->rank(wanted.rank), *resolver_);
  }
  return *(wanted.location = &open_->journal.locate(wanted.in_rank));
}

std::string Sites::describe(SiteId site) {
  return fmt::format("{} at {}", function(site), location(site).describe_with_callers());
}

}  // namespace mpirr::analysis
