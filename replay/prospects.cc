#include "replay/prospects.h"

#include "base/error.h"
#include "recording/journal_reader.h"

namespace mpirr::replay {

Prospects prospects_of(const recording::RecordedRank& rank, recording::SharedMemoryIndex& shared_memory) {
  Prospects prospects{.bytes = directory_size(rank.directory)};
  if (rank.end) {
    prospects.shared_memory = shared_memory.find(rank);
    prospects.notes = rank.end->notes;
    if (rank.end->trace && rank.end->trace->problem.empty() && prospects.shared_memory.empty()) {
      prospects.engines.emplace_back("rr");
    }
  }
  if (const auto path = rank.journal_path()) {
    const recording::JournalReader journal(*path);
    if (prospects.shared_memory.empty() || rank.start.engine == recording::Engine::Rr)
      prospects.engines.emplace_back("calls");
    for (std::string& note : journal.notes()) prospects.notes.push_back(std::move(note));
    if (const auto incomplete = journal.incomplete()) {
      prospects.notes.push_back(fmt::format("the journal is incomplete from call {} on, because {}",
                                            incomplete->from_call, incomplete->reason));
    }
  }
  if (rank.start.protocol == "pmi") prospects.engines.emplace_back("startup");
  return prospects;
}

}  // namespace mpirr::replay
