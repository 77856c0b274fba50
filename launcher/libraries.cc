#include "launcher/libraries.h"

#include "base/process.h"
#include "base/text.h"

namespace mpirr::launcher {

LinkedLibraries::LinkedLibraries(const fs::path& program) {
  // The loader maps the libraries and runs none of their code. Its path is fixed by the x86-64 ABI.
  constexpr const char* kLoader = "/lib64/ld-linux-x86-64.so.2";
  const Captured listing =
      run_captured({.arguments = {kLoader, "--list", fs::absolute(program)}}, std::chrono::minutes(1));
  for (const std::string_view line : split(listing.output, '\n')) {
    // "	libm.so.6 => /lib/libm.so.6 (0x00007f5a)"
    const size_t arrow = line.find(" => /");
    if (arrow != std::string_view::npos) paths_.emplace_back(line.substr(0, line.rfind(" (")).substr(arrow + 4));
  }
}

std::optional<fs::path> LinkedLibraries::find(std::string_view prefix) const {
  for (const fs::path& path : paths_) {
    if (path.filename().string().starts_with(prefix)) return path;
  }
  return std::nullopt;
}

}  // namespace mpirr::launcher
