// Finds the process's MPI library at the first MPI call, and loads the module that speaks its ABI.

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "journal/core/crossing.h"
#include "journal/memory/layout.h"
#include "journal/mpi/entry.h"
#include "journal/mpi/entry_points.h"
#include "journal/signals/safe_point.h"

namespace mpirr::journal::mpi {
namespace {

Word only_forward(const Entry& entry) { return entry.forward(); }

constinit std::atomic<Handler> chosen_handler = only_forward;

std::string_view object_holding(const void* address) {
  Dl_info info;
  return address != nullptr && dladdr(address, &info) != 0 ? info.dli_fname : "";
}

std::string_view own_path() { return object_holding(&chosen_handler); }

// Searches every loaded object, since one that came through dlopen, as mpi4py's library does, may be in no scope that
// RTLD_NEXT covers.
void* find_definition(const char* name) {
  if (void* next = dlsym(RTLD_NEXT, name)) return next;
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* found) {
        if (*object->dlpi_name != '\0') static_cast<std::vector<std::string>*>(found)->emplace_back(object->dlpi_name);
        return 0;
      },
      &paths);
  for (const std::string& path : paths) {
    void* object = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (object == nullptr) continue;
    void* definition = dlsym(object, name);
    dlclose(object);
    if (definition != nullptr && object_holding(definition) != own_path()) return definition;
  }
  return nullptr;
}

Handler give_up(std::string_view reason) {
  notify(fmt::format("MPI calls are not journalled, because {}", reason));
  abandon_journal(reason);
  return only_forward;
}

Handler load_module() {
  if (process_mode() == Mode::kInert) return only_forward;
  const std::string path(object_holding(find_definition("PMPI_Init")));
  // The module is linked to no MPI library, and takes its symbols from the global scope.
  void* library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
  if (library == nullptr) return give_up("the program's MPI library has no PMPI_Init");

  const auto has = [&](const char* name) { return dlsym(library, name) != nullptr; };
  const bool is_standard = file_name(path).starts_with("libmpi_abi");
  // The standard leaves open what the module has to know of handles, so MPICH must be behind it.
  const char* abi = is_standard                  ? (has("MPIR_Err_create_code") ? "standard" : nullptr)
                    : has("ompi_mpi_comm_world") ? "openmpi"
                    : has("MPIR_Dup_fn")         ? "mpich"
                                                 : nullptr;
  if (abi == nullptr) return give_up(fmt::format("{} is of neither MPICH's family nor Open MPI's own ABI", path));
  const std::string module_path = fmt::format("{}libmpirr_{}.so", own_path().substr(0, own_path().rfind('/') + 1), abi);
  void* module = dlopen(module_path.c_str(), RTLD_LAZY);
  if (module == nullptr) return give_up(fmt::format("{}; build mpirr where this MPI's mpi.h is installed", dlerror()));
  return reinterpret_cast<Handler>(dlsym(module, kHandlerName));
}

bool starts_mpi(std::string_view name) {
  return name == "MPI_Init" || name == "MPI_Init_thread" || name == "MPI_Session_init";
}

// Opening a library runs the constructors that it still has before it. Unlike dlopen, dlmopen is not interposed.
void run_own_constructors() { dlmopen(LM_ID_BASE, own_path().data(), RTLD_LAZY | RTLD_NOLOAD); }

// Null if no library defines the function.
//
// The constructors of the program's libraries run before ours. Open MPI 4's libmpi_cxx asks MPI_Initialized in one,
// which must settle nothing; and one that starts MPI has to be journalled from there on.
[[gnu::noinline]] void* bind(uint32_t entry_point) {
  const char* profiled_name = mpirr_mpi_symbols[entry_point / 2].profiled_name;
  if (!has_started() && starts_mpi(profiled_name + 1)) run_own_constructors();
  const OutsideProgram outside;
  void* target = find_definition(entry_point % 2 == 1 ? profiled_name : profiled_name + 1);
  if (target == nullptr || !has_started()) return target;
  // Threads that race here find the same.
  if (chosen_handler == only_forward) chosen_handler = load_module();
  std::atomic_ref(mpirr_mpi_targets[entry_point]).store(target, std::memory_order_release);
  return target;
}

// A program may look for a function by a weak reference, and find ours where it would have found none.
[[gnu::noinline]] Word answer_for_missing(const char* name, Word* words) {
  if (const std::string_view asked = name; asked == "MPI_Initialized" || asked == "MPI_Finalized") {
    *reinterpret_cast<int*>(words[0]) = 0;
    return 0;
  }
  say("the program calls {}, which none of its libraries defines", name);
  _exit(kFailureStatus);
}

}  // namespace

// See crossing.cc.
extern "C" [[gnu::used]] Word mpirr_enter_mpi(uint32_t entry_point, Word* words, const Word* stack) {
  const MpirrSymbol& symbol = mpirr_mpi_symbols[entry_point / 2];
  if (symbol.arity > Entry::kShortCall) std::memcpy(words + Entry::kShortCall, stack + 1, 7 * sizeof(Word));
  if (is_steering_loader.load(std::memory_order_relaxed)) stop_steering_loader();
  forget_left_crossing(stack);
  const SafePoint point;
  const ErrnoKeeper keeper;  // What the library leaves there, a replay would not.
  const FlagScope in_mpi(current_thread.is_in_mpi, true);
  void* target = std::atomic_ref(mpirr_mpi_targets[entry_point]).load(std::memory_order_acquire);
  if (target == nullptr) target = bind(entry_point);
  if (target == nullptr) return answer_for_missing(symbol.profiled_name + 1, words);
  const auto* const site = reinterpret_cast<const void*>(*stack);
  const Entry entry{entry_point / 2, symbol.arity, symbol.returns_double != 0, words, stack, site, target};
  return chosen_handler.load(std::memory_order_relaxed)(entry);
}

}  // namespace mpirr::journal::mpi
