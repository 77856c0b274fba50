// A rank's journal, with the source lines of its call sites.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/quantities.h"
#include "format/journal_reader.h"
#include "recording/recording.h"
#include "symbols/source_lines.h"

namespace mpirr::analysis {

// Throws if the rank has none.
fs::path journal_path(const recording::RecordedRank& rank);

class RankJournal {
 public:
  // Both arguments must outlive it.
  RankJournal(const recording::RecordedRank& rank, symbols::SourceResolver& resolver)
      : rank_(&rank), resolver_(&resolver), reader_(journal_path(rank)), modules_(reader_.modules()) {}

  [[nodiscard]] const format::JournalReader& reader() const { return reader_; }

  // The result lives as long as the resolver.
  const symbols::SourceLocation& locate(format::CallSite site);

  // Why some of the sites located so far have no line.
  [[nodiscard]] std::vector<std::string> source_problems() const;

  // When the rank ended, or its journal was opened if it runs, on the clock of its calls. Nothing if that is not known.
  [[nodiscard]] std::optional<uint64_t> end_ns() const;

 private:
  const recording::RecordedRank* rank_;
  symbols::SourceResolver* resolver_;
  int64_t opened_ns_ = wall_clock_ns();
  format::JournalReader reader_;
  std::vector<format::Module> modules_;
  std::map<std::pair<uint32_t, uint64_t>, const symbols::SourceLocation*> sites_;
};

}  // namespace mpirr::analysis
