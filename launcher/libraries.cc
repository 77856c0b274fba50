#include "launcher/libraries.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/process.h"
#include "base/text.h"
#include "symbols/imports.h"

namespace mpirr::launcher {
namespace {

// MPI's own language bindings, and toolkits that have shared windows as an option which few programs take.
constexpr std::array<std::string_view, 3> kGeneralLibraries = {"libmpi", "libpetsc", "libsc."};

// In any of the spellings of C and Fortran, such as mpi_win_allocate_shared_cptr_.
bool imports_mpi_function(const std::vector<std::string>& imports, std::string_view lower_case) {
  return std::ranges::any_of(imports, [&](std::string_view name) {
    if (name.starts_with('P') || name.starts_with('p')) name.remove_prefix(1);
    return std::ranges::equal(name.substr(0, lower_case.size()), lower_case, {},
                              [](unsigned char letter) { return std::tolower(letter); });
  });
}

bool uses_shared_windows(const fs::path& file) {
  const std::vector<std::string> imports = symbols::imported_symbols(file);
  // Only a binding or a profiling tool, which has every function, has MPI_Comm_join too.
  return imports_mpi_function(imports, "mpi_win_allocate_shared") && !imports_mpi_function(imports, "mpi_comm_join");
}

}  // namespace

LinkedLibraries::LinkedLibraries(const fs::path& program) : program_(program) {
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

std::optional<fs::path> LinkedLibraries::find_user_of_shared_windows() const {
  if (uses_shared_windows(program_)) return program_;
  for (const fs::path& path : paths_) {
    if (!starts_with_any(path.filename().string(), kGeneralLibraries) && uses_shared_windows(path)) return path;
  }
  return std::nullopt;
}

}  // namespace mpirr::launcher
