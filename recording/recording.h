// A recording, opened for reading. It is no more than its rank directories, each complete in itself: directories
// copied together from several hosts make one recording, and one rank's directory alone is a recording too.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "recording/manifest.h"

namespace mpirr::recording {

struct RecordedRank {
  fs::path directory;  // Absolute.
  RankStart start;
  std::optional<RankEnd> end;  // Nothing if the rank still runs, or its supervisor was killed.
  bool running = false;        // When it was read, like `end`.
  fs::path job_name;           // The user's name for the whole recording, even if only this rank's directory was named.

  // A rank without an end was killed together with its supervisor.
  Ending ending() const;

  // The same, unless the rank had a wrapper that did not exec.
  Ending command_ending() const;

  // As against being ended with the job, or still running.
  bool ended_itself() const { return end && end->ended_by == EndedBy::Itself; }

  // Its own failure, as against a good exit or being killed with the job.
  bool failed_by_itself() const;

  // The path of one of the rank's files, after checking it against its seal, if it has one.
  fs::path checked_file(std::string_view name) const;
  // The same check for all of them.
  void check_seals() const;

  // Nothing if no process initialised MPI. Throws if there was a journal, and it is gone.
  std::optional<fs::path> journal_path() const;
  // What to tell the user if there is none.
  std::string why_no_journal() const;
};

class Recording {
 public:
  // `path` is a job's directory or one rank's.
  explicit Recording(const fs::path& path) : Recording(path, path) {}
  // For one that the user knows by another name, as with a pack.
  Recording(const fs::path& directory, const fs::path& name);

  // The recording below `parent` that was started last.
  static fs::path newest_in(const fs::path& parent);

  // As the user named it, for messages and suggested commands.
  const fs::path& path() const { return path_; }

  // The ranks that are here, sorted. Never empty.
  const std::vector<int>& ranks() const { return ranks_; }

  // The start of the lowest sound rank, for what all ranks have in common.
  const RankStart& job() const { return job_; }

  // Reads one rank's manifests, after waiting for a supervisor that is still closing its files.
  RecordedRank rank(int number) const;

 private:
  fs::path path_;
  fs::path job_name_;
  std::map<int, fs::path> directories_;
  std::vector<int> ranks_;
  RankStart job_;
};

}  // namespace mpirr::recording
