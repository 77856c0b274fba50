// A rank's journal, with the source lines of its call sites.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/quantities.h"
#include "format/call_reader.h"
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
      : rank_(&rank),
        resolver_(&resolver),
        reader_(journal_path(rank)),
        modules_(reader_.modules()),
        paths_(reader_.paths()),
        remarks_(reader_.remarks()) {}

  [[nodiscard]] const format::JournalReader& reader() const { return reader_; }

  [[nodiscard]] int rank() const { return rank_->start.rank; }
  [[nodiscard]] const std::vector<format::Module>& modules() const { return modules_; }
  [[nodiscard]] const std::vector<format::Remark>& remarks() const { return remarks_; }
  [[nodiscard]] format::CallPath path(format::CallSite site) const { return format::path_of(site, paths_); }
  // Those of several basic types, by their numbers.
  [[nodiscard]] std::map<uint64_t, std::string> signatures() const;
  // What every command calls it: "world", "self", or "row#1a2b", with the last name that the program gave it, if any,
  // and four digits that are the same in all its members.
  std::string label(const format::Communicator& communicator);
  // As format::describe(), with that label.
  std::string describe(const format::CallRecord& call, const format::CallReader& calls);
  // For a call that was found through the index. It reads as far as the communicator's making, once.
  std::string describe(const format::CallRecord& call);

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
  std::vector<format::CallPath> paths_;
  std::vector<format::Remark> remarks_;
  std::optional<std::map<uint64_t, std::string>> names_;
  std::set<uint32_t> located_modules_;
  std::optional<format::CallReader> makers_;
  std::map<std::pair<uint32_t, uint64_t>, const symbols::SourceLocation*> sites_;
};

}  // namespace mpirr::analysis
