#include "recording/job_directory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "format/layout.h"

namespace mpirr::recording {
namespace {

constexpr uint64_t kClaimSizeLimit = 4096;

Error unwritable(const fs::path& directory) {
  const std::string cause = error_text(errno);
  return Error("cannot record into {}: {}; name a directory that you can write to with -o",
               shell_quote(directory.string()), cause);
}

Error occupied(const fs::path& directory) {
  return Error("{} holds another job's recording; remove it, or name a new directory with -o",
               shell_quote(directory.string()));
}

Error in_the_way(const fs::path& path) {
  return Error("{} exists, and a recording needs that name; name a new directory with -o", shell_quote(path.string()));
}

bool holds_a_rank(const fs::path& directory) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, error)) {
    if (entry.path().filename().string().starts_with(format::kRankDirectoryPrefix) &&
        fs::exists(entry.path() / format::kStartName, error))
      return true;
  }
  return false;
}

// The claim is created empty and then written, since not every parallel file system has hard links.
std::string read_claim(const fs::path& path) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  std::string claim;
  while (!(claim = read_file(path, kClaimSizeLimit)).ends_with('\n') && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(2ms);
  }
  return claim;
}

}  // namespace

fs::path default_job_directory(const std::string& job_id) {
  return fmt::format("{}{}", format::kDefaultDirectoryPrefix, checksum_of(job_id).substr(0, 10));
}

Engine claim_job_directory(const fs::path& directory, const std::string& job_id, Engine engine,
                           std::string_view chaos) {
  const auto claim_for = [&](Engine chosen) { return fmt::format("{} {}\n", engine_name(chosen), job_id); };
  const std::string chaos_line = chaos.empty() ? "" : fmt::format("{}\n", chaos);
  const fs::path path = directory / format::kJobClaimName;
  if (access(path.c_str(), F_OK) != 0) {
    std::error_code ignored;
    fs::create_directories((directory / "").parent_path().parent_path(), ignored);  // Also with a slash at its end.
    if (mkdir(directory.c_str(), S_IRWXU) != 0 && errno != EEXIST) throw unwritable(directory);
    // Rank directories that were copied together have no claim. Ours appear only after the claim.
    if (holds_a_rank(directory) && access(path.c_str(), F_OK) != 0) throw occupied(directory);
    const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (file && write_all(file.get(), claim_for(engine) + chaos_line)) return engine;
    if (file || errno != EEXIST) {
      const std::string failure = unwritable(directory).what();
      if (file) unlink(path.c_str());
      throw Error("{}", failure);
    }
  }
  if (!fs::is_regular_file(path) || fs::file_size(path) > kClaimSizeLimit) throw in_the_way(path);
  const std::string claim = read_claim(path);
  for (const Engine chosen : kEngines) {
    if (claim == claim_for(chosen) + chaos_line) return chosen;
    if (claim.starts_with(claim_for(chosen)))
      throw Error("the ranks of this job differ in --chaos; give all of them the same, or none");
  }
  const auto is_by = [&](Engine chosen) { return claim.starts_with(fmt::format("{} ", engine_name(chosen))); };
  throw std::ranges::any_of(kEngines, is_by) ? occupied(directory) : in_the_way(path);
}

fs::path create_rank_directory(const fs::path& job_directory, int rank) {
  const fs::path directory = job_directory / fmt::format("{}{}", format::kRankDirectoryPrefix, rank);
  if (mkdir(directory.c_str(), S_IRWXU) == 0) return fs::absolute(directory);
  if (errno != EEXIST) throw unwritable(job_directory);
  throw fs::exists(directory / format::kStartName) ? occupied(job_directory) : in_the_way(directory);
}

}  // namespace mpirr::recording
