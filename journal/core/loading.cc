// The dynamic loader. Until MPI is initialised, any library that is loaded may bring in the MPI library, whose
// constructors are not the program's.
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "journal/core/crossing.h"
#include "journal/core/environment.h"
#include "journal/core/module_starts.h"
#include "journal/inputs/scratch_view.h"
#include "journal/memory/addresses.h"
#include "journal/memory/heaps.h"
#include "journal/memory/layout.h"

namespace mpirr::journal {
namespace {

using Load = void* (*)(const char*, int);

const char* substitute_for(const char* path) {
  if (runtime.replay == nullptr) return path;
  const std::vector<std::string>& pairs = runtime.replay->settings.substitutes;
  for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
    if (pairs[i] == path) return pairs[i + 1].c_str();
  }
  return path;
}

// Such as libmpich.so.12, or mpi4py's MPI.cpython-311-x86_64-linux-gnu.so.
bool is_named_for_mpi(std::string_view path) { return starts_with_any(file_name(path), std::array{"libmpi", "MPI."}); }

// What has come unseen since the program last loaded something is the MPI library's.
[[gnu::noinline]] void prepare_loading(Load load, const char* name) {
  if (current_thread.is_librarys()) return;
  // Or a library that comes back to where it was would pass for the one that we have patched.
  if (!keeps_addresses()) return meet_new_modules();
  const OutsideProgram outside;
  if (void* const loaded = load(name, RTLD_LAZY | RTLD_NOLOAD)) return static_cast<void>(dlclose(loaded));
  meet_new_modules();
  steer_loader();
}

[[gnu::noinline]] void* load_and_watch(Load load, const char* name, int flags) {
  const bool is_early = !runtime.claimed;
  // UCX reads its settings in a constructor. Other libraries must see what the program has set, as OpenBLAS must.
  const bool is_mpi = is_early && is_named_for_mpi(name);
  if (is_mpi) use_library_environment();
  const std::string place = place_of_code(substitute_for(name));
  current_thread.loading += is_early ? 1 : 0;
  const FlagScope constructor(current_thread.runs_library_constructor, current_thread.runs_library_constructor);
  prepare_loading(load, place.c_str());
  void* handle = load(place.c_str(), flags);
  current_thread.loading -= is_early ? 1 : 0;
  if (is_mpi) use_program_environment();
  meet_new_modules();
  return handle;
}

// Where dlopen looks for a library that the code at `address` asks for, in order.
std::vector<std::string> search_path_at(const void* address) {
  Dl_info unused{};
  void* module = nullptr;
  Dl_serinfo size{};
  if (dladdr1(address, &unused, &module, RTLD_DL_LINKMAP) == 0 || dlinfo(module, RTLD_DI_SERINFOSIZE, &size) != 0)
    return {};
  std::vector<Dl_serinfo> room(size.dls_size / sizeof size + 1, size);
  dlinfo(module, RTLD_DI_SERINFO, room.data());
  std::vector<std::string> directories;
  for (const Dl_serpath& entry : std::span<Dl_serpath>(+room.front().dls_serpath, size.dls_cnt))
    directories.emplace_back(entry.dls_name);
  return directories;
}

// Loads an MPI library that has no path, from where its caller would find it. Null leaves it to the caller.
[[gnu::noinline]] void* load_mpi_by_name(Load load, const char* name, int flags, const void* caller) {
  if (void* loaded = load(name, flags | RTLD_NOLOAD)) return loaded;
  std::string path = name;
  {
    const OutsideProgram outside;
    std::vector<std::string> theirs = search_path_at(caller);
    for (std::vector<std::string> ours = search_path_at(&runtime);
         !ours.empty() && !theirs.empty() && ours.back() == theirs.back();) {
      ours.pop_back();
      theirs.pop_back();
    }
    const auto found = std::ranges::find_if(
        theirs, [&](const std::string& directory) { return access((directory + '/' + name).c_str(), R_OK) == 0; });
    if (found != theirs.end()) path = *found + '/' + name;
  }
  return load_and_watch(load, path.c_str(), flags);
}

}  // namespace

// glibc takes RUNPATH and $ORIGIN from the module that called dlopen. Where those matter, the call must be a tail
// call, which leaves that module's return address in place.
MPIRR_INTERPOSE(void*, dlopen, (const char* name, int flags)) {
  const Load load = MPIRR_NEXT(dlopen);
  if (name == nullptr) return load(name, flags);
  // Such a library gives what libc has allocated for it to glibc's own free.
  if ((flags & RTLD_DEEPBIND) != 0 && current_thread.is_librarys()) share_program_heap();
  if (std::strchr(name, '/') != nullptr && std::strchr(name, '$') == nullptr) return load_and_watch(load, name, flags);
  if (current_thread.runs_program() && !runtime.claimed && std::strncmp(name, "libmpi", 6) == 0) {
    if (void* handle = load_mpi_by_name(load, name, flags, __builtin_return_address(0))) return handle;
  }
  if ((flags & RTLD_NOLOAD) == 0) prepare_loading(load, name);
  return load(name, flags);
}

// A backtrace, such as gfortran's, opens each library from here, and a replay has other libraries of MPI's and rr's.
MPIRR_INTERPOSE(int, dl_iterate_phdr, (int (*visit)(dl_phdr_info*, size_t, void*), void* data)) {
  struct Loading {
    Loading() { ++current_thread.loading; }
    ~Loading() { --current_thread.loading; }
  } const loading;
  return MPIRR_NEXT(dl_iterate_phdr)(visit, data);
}

}  // namespace mpirr::journal
