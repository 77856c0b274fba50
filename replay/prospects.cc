#include "replay/prospects.h"

#include "base/error.h"
#include "base/text.h"
#include "format/journal_limits.h"
#include "format/layout.h"
#include "format/stacks_format.h"
#include "recording/stacks.h"
#include "replay/rr_replay.h"

namespace mpirr::replay {
namespace {

// By the seal where there is one, so that damage to the transcript cannot change the answer.
bool has_spoken_pmi(const recording::RecordedRank& rank) {
  const std::string name(format::kTranscriptName);
  if (rank.end) return rank.end->seals.contains(name) && rank.end->seals.at(name).size > 0;
  return size_or_zero(rank.directory / name) > 0;
}

std::optional<std::string> obstacle_besides_data(const recording::RecordedRank& rank) {
  const auto path = rank.journal_path();
  if (!path) return "it has no call journal";
  const auto shared = recording::only_the_programs(rank, recording::SharedMemoryIndex().find(rank));
  if (!shared.empty()) return "it " + printable(shared.front());
  const auto stop = format::early_stop(format::JournalReader(*path));
  return stop ? std::optional(printable(*stop)) : std::nullopt;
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
    const format::JournalReader journal(*path);
    prospects.dataless_from = recording::dataless_from(rank);
    if (rank.start.engine != recording::Engine::Order &&
        recording::only_the_programs(rank, prospects.shared_memory).empty())
      prospects.engines.emplace_back("calls");
    for (std::string& note : journal.notes()) prospects.notes.push_back(std::move(note));
    if (const auto incomplete = journal.incomplete()) {
      prospects.notes.push_back(fmt::format("the journal is incomplete from call {} on, because {}",
                                            incomplete->from_call, incomplete->reason));
    }
  }
  if (has_spoken_pmi(rank)) prospects.engines.emplace_back("startup");
  return prospects;
}

std::optional<std::string> calls_obstacle(const recording::RecordedRank& rank) {
  if (auto obstacle = obstacle_besides_data(rank)) return obstacle;
  const std::optional<uint64_t> call = recording::dataless_from(rank);
  return call ? std::optional(fmt::format("its call journal has no data from call {} on", *call)) : std::nullopt;
}

std::string describe_missing_data(const recording::RecordedRank& rank) {
  if (rank.start.engine == recording::Engine::Order)
    return fmt::format("rank {} has no data, as the order engine recorded it", rank.start.rank);
  return fmt::format("rank {} has no data from call {} on, for lack of room", rank.start.rank,
                     recording::dataless_from(rank).value_or(0));
}

std::optional<std::string> obstacle_to_data(const recording::RecordedRank& rank) {
  if (const auto obstacle = recording::rerun_obstacle(rank)) return "no rerun is possible: " + *obstacle;
  if (const auto obstacle = obstacle_besides_data(rank)) return "a rerun would not help, as " + *obstacle;
  return std::nullopt;
}

std::string way_to_missing_data(const recording::RecordedRank& rank, std::vector<int> others) {
  if (auto obstacle = obstacle_to_data(rank)) return std::move(*obstacle);
  others.insert(std::ranges::lower_bound(others, rank.start.rank), rank.start.rank);
  const auto [command, result] = recording::full_rerun(rank.start, rank.job_name, others);
  return fmt::format("{} will have it after: {}", result, command);
}

std::string explain_missing_data(const recording::RecordedRank& rank, std::vector<int> others,
                                 std::string_view rerun_flags) {
  return fmt::format("{}; {}{}", describe_missing_data(rank), way_to_missing_data(rank, std::move(others)),
                     obstacle_to_data(rank) ? "" : rerun_flags);
}

std::string suggest_calls(const recording::RecordedRank& rank) {
  const std::optional<std::string> obstacle = calls_obstacle(rank);
  return obstacle ? ", and " + *obstacle : "; try --engine calls";
}

int final_outside_signal(const recording::RecordedRank& rank) {
  const auto path = rank.journal_path();
  if (!path || rank.ending() == Ending{}) return 0;
  const format::JournalReader journal(*path);
  const uint32_t pid = journal.process().value_or(format::ProcessImage()).pid;
  for (const auto& signal : recording::read_outside_signals(rank.checked_file(format::kStacksName))) {
    if (std::cmp_equal(signal.process, pid) && !signal.has_returned && signal.call >= journal.header().finished_calls)
      return signal.signal;
  }
  return 0;
}

WayToEnd way_to_end(const recording::RecordedRank& rank) {
  const bool has_trace = !rr_obstacle(rank);
  if (has_trace && !is_cut_short(rank) && recording::SharedMemoryIndex().find(rank).empty()) return {};
  if (obstacle_besides_data(rank) || !recording::dataless_from(rank))
    return {.flags = has_trace ? " --engine calls" : "", .obstacle = calls_obstacle(rank)};
  if (const auto obstacle = obstacle_to_data(rank))
    return {.obstacle = fmt::format("{}, and {}", describe_missing_data(rank), *obstacle)};
  return {.rerun = recording::full_rerun(rank.start, rank.job_name, {rank.start.rank})};
}

}  // namespace mpirr::replay
