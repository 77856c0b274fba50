#include "replay/prospects.h"

#include "base/error.h"
#include "recording/journal_reader.h"
#include "recording/layout.h"

namespace mpirr::replay {
namespace {

// By the seal where there is one, so that damage to the transcript cannot change the answer.
bool has_spoken_pmi(const recording::RecordedRank& rank) {
  const std::string name(recording::kTranscriptName);
  if (rank.end) return rank.end->seals.contains(name) && rank.end->seals.at(name).size > 0;
  std::error_code error;
  return fs::file_size(rank.directory / name, error) > 0 && !error;
}

}  // namespace

Prospects prospects_of(const recording::RecordedRank& rank, recording::SharedMemoryIndex& shared_memory) {
  Prospects prospects{.bytes = directory_size(rank.directory), .shared_memory = shared_memory.find(rank)};
  if (rank.end) {
    prospects.notes = rank.end->notes;
    if (rank.end->trace && rank.end->trace->problem.empty() && prospects.shared_memory.empty()) {
      prospects.engines.emplace_back("rr");
    }
  }
  if (const auto path = rank.journal_path()) {
    const recording::JournalReader journal(*path);
    if (recording::only_the_programs(rank, prospects.shared_memory).empty()) prospects.engines.emplace_back("calls");
    for (std::string& note : journal.notes()) prospects.notes.push_back(std::move(note));
    if (const auto incomplete = journal.incomplete()) {
      prospects.notes.push_back(fmt::format("the journal is incomplete from call {} on, because {}",
                                            incomplete->from_call, incomplete->reason));
    }
  }
  if (has_spoken_pmi(rank)) prospects.engines.emplace_back("startup");
  return prospects;
}

}  // namespace mpirr::replay
