#include "recording/recording.h"

#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/rank_list.h"
#include "base/text.h"
#include "format/journal_seal.h"
#include "format/layout.h"
#include "recording/pulse.h"

namespace mpirr::recording {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestClosing = 10min;

bool holds(const fs::path& directory, std::string_view name) { return fs::exists(quiet_status(directory / name)); }

std::map<int, fs::path> rank_directories_in(const fs::path& directory) {
  std::map<int, fs::path> found;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(format::kRankDirectoryPrefix)) continue;
    const auto rank = parse_integer<int>(name.substr(format::kRankDirectoryPrefix.size()));
    if (!rank || *rank < 0) continue;
    // A rank that was killed before it could write anything leaves a directory without a start or an end.
    if (holds(entry->path(), format::kStartName) || holds(entry->path(), format::kEndName))
      found[*rank] = entry->path();
  }
  if (error) throw Error("cannot read the recording {}: {}", shell_quote(directory.string()), error.message());
  return found;
}

bool has_keeper(const RecordedRank& rank) {
  return rank.start.keeper.is_on_this_host() ? rank.start.keeper.is_alive() : read_pulse(rank.directory) != Phase::Over;
}

// A launcher that kills a job returns at once, while each keeper needs a moment more.
bool is_closing(const RecordedRank& rank) {
  if (rank.start.keeper.is_on_this_host()) return rank.start.keeper.is_alive() && !rank.start.front.is_alive();
  return read_pulse(rank.directory) == Phase::Closing;
}

void wait_until_closed(const RecordedRank& rank) {
  const auto began = std::chrono::steady_clock::now();
  bool announced = false;
  // Polled, because inotify does not see what another host writes.
  while (!holds(rank.directory, format::kEndName) && is_closing(rank)) {
    const auto waited = std::chrono::steady_clock::now() - began;
    if (waited > kLongestClosing) return;
    if (waited > 2s && !std::exchange(announced, true)) say("waiting for rank {} to be closed", rank.start.rank);
    std::this_thread::sleep_for(20ms);
  }
}

// Damage to the lowest rank must not hide the others.
RankStart first_readable_start(const std::map<int, fs::path>& directories) {
  for (const auto& [number, directory] : directories) {
    try {
      return read_start(directory);
    } catch (const Error&) {
      continue;  // Whoever opens that rank hears of it.
    }
  }
  return read_start(directories.begin()->second);
}

fs::path name_of_parent(const fs::path& name, const fs::path& directory) {
  const fs::path above = (name / "..").lexically_normal();
  std::error_code ignored;
  if (!fs::equivalent(above, directory.parent_path(), ignored)) return directory.parent_path();
  return above.has_filename() ? above : above.parent_path();
}

}  // namespace

Ending RecordedRank::ending() const { return end ? end->ending : Ending{.signal = SIGKILL}; }

Ending RecordedRank::command_ending() const { return end ? end->wrapper_ending.value_or(end->ending) : ending(); }

bool RecordedRank::failed_by_itself() const {
  return end && (end->abort_code ||
                 (end->ended_by == EndedBy::Itself && (end->ending != Ending{} || command_ending() != Ending{})));
}

void RecordedRank::check_seals() const {
  if (!end) return;
  for (const auto& [name, seal] : end->seals) check_seal(directory / name, seal);
}

fs::path RecordedRank::checked_file(std::string_view name) const {
  fs::path path = directory / name;
  if (end) {
    if (const auto seal = end->seals.find(std::string(name)); seal != end->seals.end()) check_seal(path, seal->second);
  }
  return path;
}

std::optional<fs::path> RecordedRank::journal_path() const {
  const fs::path path = directory / format::kJournalName;
  if (end ? holds(directory, format::kJournalName) : format::journal_has_begun(path)) return path;
  if (end && end->has_journal) throw Error("{} is missing; copy it again", path.string());
  return std::nullopt;
}

std::string RecordedRank::why_no_journal() const {
  constexpr uint64_t kLongestReason = 1 << 16;
  if (const fs::path mark = directory / format::kNoJournalName; fs::exists(mark)) {
    const std::string reason = read_file(mark, kLongestReason);
    return (reason.empty() ? "there was no room on the disk to start one" : printable(reason)) +
           "; record it again with more room";
  }
  if (running) return "it has not initialised MPI yet";
  if (!end) return "the disk was full, or it was killed with its recorder before it initialised MPI";
  return "it never initialised MPI, or has MPI linked in statically";
}

Recording::Recording(const fs::path& directory, const fs::path& name)
    : path_(name.has_filename() ? name : name.parent_path()), job_name_(path_) {
  if (directory.empty()) throw Error("the name of the recording is empty; give its directory, or leave it out");
  if (holds(directory, format::kStartName)) {
    // The other ranks are sought in its parent, which "rank-1/" and "." do not show.
    directories_[read_start(directory).rank] = fs::canonical(directory);
    if (directory == name) job_name_ = name_of_parent(name, directories_.begin()->second);
  } else {
    directories_ = rank_directories_in(directory);
    for (auto& [number, found] : directories_) found = fs::absolute(found);
  }
  if (directories_.empty()) {
    throw Error("{} holds no recorded rank; name the directory that mpirr record printed", shell_quote(path_.string()));
  }
  for (const auto& [number, found] : directories_) ranks_.push_back(number);
  job_ = first_readable_start(directories_);
}

fs::path Recording::newest_in(const fs::path& parent) {
  if (holds(parent, format::kStartName) ||
      (holds(parent, format::kJobClaimName) && !rank_directories_in(parent).empty()))
    return parent;
  fs::path newest;
  auto newest_time = fs::file_time_type::min();
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent)) {
    const auto claimed = fs::last_write_time(entry.path() / format::kJobClaimName, error);
    if (error || claimed <= newest_time || rank_directories_in(entry.path()).empty()) continue;
    newest = entry.path().lexically_normal();
    newest_time = claimed;
  }
  if (newest.empty()) throw Error("there is no recording in this directory; name one, or make one with mpirr record");
  return newest;
}

RecordedRank Recording::rank(int number) const {
  const auto found = directories_.find(number);
  if (found == directories_.end()) {
    throw Error("{} has no rank {}; choose from {}{}", shell_quote(path_.string()), number, name_ranks(ranks_),
                number < job_.size ? fmt::format(", which it holds of the job's {}", job_.size) : "");
  }
  RecordedRank recorded{.directory = found->second, .start = read_start(found->second), .job_name = job_name_};
  if (recorded.start.rank != number || recorded.start.job_id != job_.job_id || recorded.start.size != job_.size) {
    throw Error("{} holds rank {} of job {}, not rank {} of job {}; move it out of this recording",
                recorded.directory.string(), recorded.start.rank, recorded.start.job_id, number, job_.job_id);
  }
  wait_until_closed(recorded);
  // In this order, or a rank that ends just now would seem to have been killed with its keeper.
  const bool was_kept = !holds(recorded.directory, format::kEndName) && has_keeper(recorded);
  recorded.end = read_end(recorded.directory);
  recorded.running = was_kept && !recorded.end;
  return recorded;
}

}  // namespace mpirr::recording
