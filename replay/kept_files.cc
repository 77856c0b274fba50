#include "replay/kept_files.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"
#include "journal/reports.h"

namespace mpirr::replay {
namespace {

fs::path name_beside(const fs::path& wanted) {
  fs::path name = wanted;
  for (int copy = 1; fs::exists(fs::symlink_status(name)); ++copy) name = fmt::format("{}.{}", wanted.string(), copy);
  if (name != wanted)
    say("{} exists, so the replay's file is {}", printable(wanted.string()), printable(name.string()));
  return name;
}

}  // namespace

void keep_written_files(const fs::path& view, const fs::path& working_directory, const fs::path& destination) {
  if (!fs::exists(view)) return;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(view)) {
    if (entry.is_symlink() || !entry.is_regular_file()) continue;
    struct stat status {};
    if (stat(entry.path().c_str(), &status) == 0 && status.st_mtime == journal::kUnwrittenTime) continue;
    const fs::path in_view = entry.path().lexically_relative(view);
    const fs::path relative = ("/" / in_view).lexically_relative(working_directory);
    const bool is_below = !relative.empty() && *relative.begin() != "..";
    if (!is_below && in_view.string().starts_with("dev/shm/")) continue;
    const fs::path wanted = destination / (is_below ? relative : in_view);
    fs::create_directories(wanted.parent_path());
    const fs::path kept = name_beside(wanted);
    std::error_code no_link;
    fs::create_hard_link(entry.path(), kept, no_link);
    if (no_link) fs::copy_file(entry.path(), kept);
  }
}

}  // namespace mpirr::replay
