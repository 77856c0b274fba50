#include "analysis/input_leads.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <cstring>

#include "base/text.h"
#include "format/input_head.h"
#include "format/journal_outputs.h"

namespace mpirr::analysis {
namespace {

constexpr uint64_t kMostCallsSinceOpening = 16;

// Inputs have no time of their own, so they lie between the calls around them.
struct FileUse {
  fs::path path;
  std::string function;
  int error = 0;
  bool writes = false;
  format::CallStamp after;  // The call before.
  int64_t earliest_ns = 0;  // On the host's wall clock.
  int64_t latest_ns = INT64_MAX;
};

// The rank's openings and changes of files from about that call on, as far as they are `wanted`.
template <typename Wanted>
std::vector<FileUse> read_file_uses(const RankSurvey& rank, const format::JournalReader& journal, uint64_t from_call,
                                    Wanted wanted) {
  const std::optional<format::ProcessImage> process = journal.process();
  const fs::path directory = process ? process->directory : rank.recorded.start.directory;
  const uint64_t start_ns = journal.header().start_unix_ns;
  std::vector<FileUse> uses;
  size_t dated = 0;
  format::CallStamp last;
  for (format::RecordCursor records(journal, journal.find_call(from_call)); const auto* record = records.next();) {
    if (record->kind == format::RecordKind::kCall) {
      last = record->stamp;
      for (; dated < uses.size(); ++dated) uses[dated].latest_ns = static_cast<int64_t>(start_ns + last.start_ns);
    }
    if (record->kind != format::RecordKind::kInput || record->thread == format::kOutputOrdinal) continue;
    const auto kind = static_cast<format::InputKind>(record->head.empty() ? 0 : record->head[0]);
    if (kind != format::InputKind::kOpen && kind != format::InputKind::kChange) continue;
    const format::RecordedInput input = format::decode_input(record->head);
    FileUse use{(directory / input.subject).lexically_normal(),
                std::string(input.function),
                input.error,
                input.function == "open" && (input.argument & O_ACCMODE) != O_RDONLY,
                last,
                static_cast<int64_t>(start_ns + last.end_ns)};
    if (!input.subject.empty() && wanted(use)) uses.push_back(std::move(use));
  }
  return uses;
}

bool removes(const FileUse& use) {
  return starts_with_any(use.function, std::array{"unlink", "remove", "rename", "rmdir"});
}

}  // namespace

std::optional<Finding> find_file_lead(const JobSurvey& job, const RankSurvey& failed,
                                      symbols::SourceResolver& resolver) {
  if (failed.journal != RankSurvey::Journal::kWhole || !failed.last_call) return std::nullopt;
  const uint64_t from_call = failed.last_call->number - std::min(failed.last_call->number - 1, kMostCallsSinceOpening);
  const std::vector<FileUse> reads =
      read_file_uses(failed, format::JournalReader(journal_path(failed.recorded)), from_call, [&](const FileUse& use) {
        const bool is_systems =
            starts_with_any(use.path.native(), std::array{"/usr/", "/lib", "/etc/", "/proc/", "/sys/", "/dev/"});
        return use.function == "open" && !use.writes && !is_systems && use.after.number >= from_call;
      });
  if (reads.empty()) return std::nullopt;

  std::optional<Finding> lead;
  for (const RankSurvey& other : job.ranks) {
    if (&other == &failed || other.journal != RankSurvey::Journal::kWhole) continue;
    RankJournal journal(other.recorded, resolver);
    const auto changes = [&](const FileUse& use) {
      return use.error == 0 && (use.writes || removes(use)) && std::ranges::count(reads, use.path, &FileUse::path) > 0;
    };
    for (const FileUse& change : read_file_uses(other, journal.reader(), 0, changes)) {
      const FileUse& read = *std::ranges::find(reads.rbegin(), reads.rend(), change.path, &FileUse::path);
      const bool is_removal = removes(change) && read.error == ENOENT && change.earliest_ns <= read.latest_ns;
      const bool is_late = change.writes && change.latest_ns > read.earliest_ns &&
                           (read.error != 0 || change.earliest_ns < read.latest_ns);
      if (!is_removal && (!is_late || lead)) continue;
      const symbols::SourceLocation* location = change.after.number != 0 ? &journal.locate(change.after.site) : nullptr;
      const std::string when = location != nullptr ? "after its call at " + location->describe() : "before MPI_Init";
      const std::string name = printable(read.path.lexically_proximate(failed.recorded.start.directory).native());
      lead = {"file",
              Finding::Severity::kNote,
              {failed.rank(), other.rank()},
              other.rank(),
              change.after.number,
              location,
              fmt::format("Rank {} {} {}{}. Rank {} {} it, {}.{}", failed.rank(),
                          read.error != 0 ? "could not open" : "had just opened", name,
                          read.error != 0 ? fmt::format(" ({})", std::strerror(read.error)) : "", other.rank(),
                          is_removal ? "had removed" : "wrote", when,
                          is_removal ? "" : " No MPI call puts that first, but it may be innocent.")};
      if (is_removal) return lead;
    }
  }
  return lead;
}

std::optional<Finding> find_thread_lead(const RankSurvey& failed) {
  const bool runs_in_parallel = failed.recorded.start.engine != recording::Engine::Rr;
  if (failed.journal != RankSurvey::Journal::kWhole || !failed.last_call || !runs_in_parallel) return std::nullopt;
  const format::JournalReader journal(journal_path(failed.recorded));
  for (format::RecordCursor records(journal); const format::JournalRecord* record = records.next();) {
    if (record->kind != format::RecordKind::kInput || record->thread == format::kOutputOrdinal ||
        !record->head.starts_with(static_cast<char>(format::InputKind::kThread)))
      continue;
    return Finding{
        "threads",
        Finding::Severity::kNote,
        {failed.rank()},
        failed.rank(),
        failed.last_call->number,
        failed.last_call->location,
        fmt::format("Rank {} ran several threads, and a data race between them shows in no MPI call. If its replays "
                    "differ from each other (`mpirr verify`), suspect one: hunt for it under --engine rr, or replay a "
                    "build with "
                    "-fsanitize=thread. It may be innocent.",
                    failed.rank())};
  }
  return std::nullopt;
}

}  // namespace mpirr::analysis
