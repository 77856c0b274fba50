#include "launcher/needs.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <span>

#include "base/text.h"
#include "symbols/imports.h"

namespace mpirr::launcher {
namespace {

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

// Device code, as nvcc, hipcc and Clang's offloading embed it, or a call that only the user of a GPU makes.
bool has_gpu_code(const fs::path& file) {
  constexpr std::array kSections = {".nv_fatbin", ".hip_fatbin", ".llvm.offloading"};
  constexpr std::array kCalls = {"cuInit", "cuLaunchKernel", "cudaMalloc", "hipMalloc", "zeInit"};
  return std::ranges::any_of(symbols::section_names(file),
                             [&](auto& name) { return starts_with_any(name, kSections); }) ||
         std::ranges::any_of(symbols::imported_symbols(file),
                             [&](auto& name) { return starts_with_any(name, kCalls); });
}

struct Signs {
  bool (*shows_in_binary)(const fs::path&);
  std::span<const std::string_view> general_libraries;  // These have it whether or not it is used.
  std::span<const std::string_view> python_phrases;
};

// As in `numactl ./solver` or `python3 solver.py`.
bool shows_in_argument(const Signs& signs, const std::string& argument) {
  if (!fs::is_regular_file(quiet_status(argument))) return false;
  if (!argument.ends_with(".py")) return access(argument.c_str(), X_OK) == 0 && signs.shows_in_binary(argument);
  const std::string script = read_at(Fd(open(argument.c_str(), O_RDONLY | O_CLOEXEC)).get(), 0, kLongestScript);
  return std::ranges::any_of(signs.python_phrases, [&](std::string_view phrase) { return contains(script, phrase); });
}

std::optional<fs::path> find_signs(const Signs& signs, const Launch& command, const LinkedLibraries& libraries) {
  if (signs.shows_in_binary(command.program)) return command.program;
  for (const fs::path& path : libraries.paths()) {
    if (!starts_with_any(path.filename().string(), signs.general_libraries) && signs.shows_in_binary(path)) return path;
  }
  for (const std::string& argument : command.arguments) {
    if (shows_in_argument(signs, argument)) return argument;
  }
  return std::nullopt;
}

}  // namespace

std::optional<fs::path> find_user_of_shared_windows(const Launch& command, const LinkedLibraries& libraries) {
  // MPI's own language bindings, and toolkits that have shared windows as an option which few programs take.
  constexpr std::array<std::string_view, 3> kGeneral = {"libmpi", "libpetsc", "libsc."};
  constexpr std::array<std::string_view, 1> kPhrases = {".Allocate_shared("};
  return find_signs({imports_shared_windows, kGeneral, kPhrases}, command, libraries);
}

std::optional<fs::path> find_user_of_gpus(const Launch& command, const LinkedLibraries& libraries) {
  // The parts of an MPI library that is built for GPUs.
  constexpr std::array<std::string_view, 10> kGeneral = {"libmpi",   "libopen-", "libfabric", "libuc",     "libpsm",
                                                         "libhwloc", "libyaksa", "libcuda",   "libamdhip", "libze_"};
  constexpr std::array<std::string_view, 6> kPhrases = {"import cupy", "from cupy",  "import pycuda",
                                                        "import cuda", "numba.cuda", "torch.cuda"};
  return find_signs({has_gpu_code, kGeneral, kPhrases}, command, libraries);
}

}  // namespace mpirr::launcher
