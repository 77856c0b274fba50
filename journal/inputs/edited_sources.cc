#include "journal/inputs/edited_sources.h"

#include <fcntl.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <set>
#include <string>

#include "base/text.h"
#include "journal/inputs/scratch_view.h"

namespace mpirr::journal {
namespace {

constinit std::mutex listed_mutex;

std::set<std::string, std::less<>>& listed_names(DIR* directory) {
  static auto* const names = new std::map<DIR*, std::set<std::string, std::less<>>>;
  return (*names)[directory];
}

// The stream itself is unread, since the journal has answered for it. Empty at the end.
std::string next_new_module(DIR* directory) {
  const auto& listed = listed_names(directory);
  while (const dirent* entry = readdir(directory)) {
    std::string name = entry->d_name;
    if (listed.contains(name)) continue;
    if (name.ends_with(".py") || faccessat(dirfd(directory), (name + "/__init__.py").c_str(), F_OK, 0) == 0)
      return name;
  }
  const std::vector<std::string>& edits = runtime.replay->settings.edits;
  for (size_t i = 0; i < edits.size(); i += 2) {
    std::string name(file_name(edits[i]));
    if (!listed.contains(name) && absolute_path(dirfd(directory), name) == edits[i]) return name;
  }
  return "";
}

}  // namespace

bool runs_edited_script() { return runtime.replay != nullptr && !runtime.replay->settings.edits.empty(); }

const char* edited_text(int directory, const char* path) {
  if (!runs_edited_script() || !in_scratch_view()) return nullptr;
  const Unnoticed unnoticed;
  const std::vector<std::string>& edits = runtime.replay->settings.edits;
  for (size_t i = 0; i + 1 < edits.size(); i += 2) {
    if (file_name(edits[i]) == file_name(path) && edits[i] == absolute_path(directory, path))
      return edits[i + 1].c_str();
  }
  return nullptr;
}

void note_listed_name(DIR* directory, std::string_view name) {
  if (!runs_edited_script()) return;
  const Unnoticed unnoticed;
  const std::lock_guard lock(listed_mutex);
  listed_names(directory).emplace(name);
}

bool list_new_module(DIR* directory, dirent& entry) {
  if (!runs_edited_script()) return false;
  const Unnoticed unnoticed;
  const std::lock_guard lock(listed_mutex);
  const std::string name = next_new_module(directory);
  if (name.empty()) {
    listed_names(directory).clear();
    return false;
  }
  listed_names(directory).insert(name);
  entry = {.d_ino = 1, .d_reclen = sizeof entry, .d_type = DT_UNKNOWN};
  name.copy(entry.d_name, sizeof entry.d_name - 1);
  return true;
}

}  // namespace mpirr::journal
