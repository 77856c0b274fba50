#include "rerun/files.h"

#include <algorithm>

#include "base/error.h"
#include "journal/recorded_files.h"
#include "journal/reports.h"
#include "replay/kept_files.h"

namespace mpirr::rerun {
namespace {

using format::StoredFile;

// Every rank must come to the same answer, without reading the manifests of all. Ranks are placed in blocks or in turn.
bool spans_hosts(const recording::Recording& recording) {
  const std::vector<int>& ranks = recording.ranks();
  return std::ranges::any_of(
      std::array{size_t{1} % ranks.size(), ranks.size() / 2, ranks.size() - 1},
      [&](size_t each) { return recording.rank(ranks[each]).start.host != recording.job().host; });
}

std::string as_directory_name(std::string host) {
  std::ranges::replace_if(
      host, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-' && letter != '.'; }, '_');
  return host.empty() || host.starts_with('.') ? '_' + host : host;
}

}  // namespace

void prepare_files(const recording::Recording& recording, const recording::RecordedRank& rank,
                   const format::JournalReader& journal, journal::Settings& settings) {
  if (spans_hosts(recording)) settings.host = as_directory_name(rank.start.host);
  for (const StoredFile& file : journal.stored_files()) {
    const bool is_known_only = file.kept == StoredFile::Kept::kChecksum || file.kept == StoredFile::Kept::kSamples;
    if (file.id == format::kExecutableFileId || !is_known_only || file.need != StoredFile::Need::kRead) continue;
    if (!journal::find_recorded_file(file, rank.directory, settings.job_scratch)) {
      throw Error("{}", journal::describe_lost_file(file, rank.directory));
    }
  }
}

void keep_files(const fs::path& job_scratch, const fs::path& working_directory, const fs::path& destination) {
  replay::keep_written_files(job_scratch / journal::kViewName, working_directory, destination);
  std::error_code has_none;
  for (const fs::directory_entry& host : fs::directory_iterator(job_scratch / journal::kHostViewsName, has_none)) {
    replay::keep_written_files(host.path(), working_directory, destination / host.path().filename());
  }
}

}  // namespace mpirr::rerun
