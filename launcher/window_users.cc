#include "launcher/window_users.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "symbols/imports.h"

namespace mpirr::launcher {
namespace {

// MPI's own language bindings, and toolkits that have shared windows as an option which few programs take.
constexpr std::array<std::string_view, 3> kGeneralLibraries = {"libmpi", "libpetsc", "libsc."};
constexpr size_t kLongestScript = 1 << 20;

// In any of the spellings of C and Fortran, such as mpi_win_allocate_shared_cptr_.
bool has_mpi_function(const std::vector<std::string>& imports, std::string_view lower_case) {
  return std::ranges::any_of(imports, [&](std::string_view name) {
    if (name.starts_with('P') || name.starts_with('p')) name.remove_prefix(1);
    return std::ranges::equal(name.substr(0, lower_case.size()), lower_case, {},
                              [](unsigned char letter) { return std::tolower(letter); });
  });
}

bool imports_shared_windows(const fs::path& file) {
  const std::vector<std::string> imports = symbols::imported_symbols(file);
  // Only a binding or a profiling tool, which has every function, has MPI_Comm_join too.
  return has_mpi_function(imports, "mpi_win_allocate_shared") && !has_mpi_function(imports, "mpi_comm_join");
}

// As in `numactl ./solver` or `python3 solver.py`.
bool names_user(const std::string& argument) {
  if (!fs::is_regular_file(quiet_status(argument))) return false;
  if (!argument.ends_with(".py")) return access(argument.c_str(), X_OK) == 0 && imports_shared_windows(argument);
  const Fd script(open(argument.c_str(), O_RDONLY | O_CLOEXEC));
  return contains(read_at(script.get(), 0, kLongestScript), ".Allocate_shared(");
}

}  // namespace

std::optional<fs::path> find_user_of_shared_windows(const Launch& command, const LinkedLibraries& libraries) {
  if (imports_shared_windows(command.program)) return command.program;
  for (const fs::path& path : libraries.paths()) {
    if (!starts_with_any(path.filename().string(), kGeneralLibraries) && imports_shared_windows(path)) return path;
  }
  const auto argument = std::ranges::find_if(command.arguments, names_user);
  return argument != command.arguments.end() ? std::optional<fs::path>(*argument) : std::nullopt;
}

}  // namespace mpirr::launcher
