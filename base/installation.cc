#include "base/installation.h"

#include <unistd.h>

#include "base/error.h"
#include "base/node_cache.h"

namespace mpirr {

std::string_view version() { return MPIRR_VERSION; }

fs::path own_executable() { return fs::read_symlink("/proc/self/exe"); }

fs::path parts_directory() { return own_executable().parent_path().parent_path() / MPIRR_PARTS_DIR; }

fs::path installed_part(std::string_view name) {
  fs::path part = parts_directory() / name;
  if (access(part.c_str(), R_OK) != 0) {
    throw system_error("this installation is incomplete (keep bin and lib together): cannot read {}", part.string());
  }
  return part;
}

fs::path preloadable_part(std::string_view name) {
  fs::path part = installed_part(name);
  const std::string directory = part.parent_path();
  if (directory.find_first_of(" :$") == std::string::npos) return part;
  const fs::path link = node_cache_directory() / fmt::format("parts-{:x}", std::hash<std::string>()(directory));
  if (symlink(directory.c_str(), link.c_str()) != 0 && errno != EEXIST) {
    throw system_error("cannot create {}", link.string());
  }
  return link / name;
}

}  // namespace mpirr
