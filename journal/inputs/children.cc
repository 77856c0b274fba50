// The programs that a rank or its wrapper runs. A replay runs them again, in the scratch view. The rank's own
// environment is the recorded one, so what a child needs for that is added on the way.
#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <utility>

#include "base/installation.h"
#include "base/text.h"
#include "journal/core/crossing.h"
#include "journal/core/environment.h"
#include "journal/core/input.h"
#include "journal/inputs/descriptors.h"
#include "journal/inputs/inputs.h"
#include "journal/inputs/scratch_view.h"
#include "journal/inputs/stand_ins.h"
#include "journal/settings.h"

namespace mpirr::journal {
namespace {

using Strings = char* const*;

const char* program_for_child(const char* name) {
  return in_scratch_view() ? lasting_strings({place_of_code(name)})[0] : name;
}

// A wrapper on its way to the rank may set LD_PRELOAD for an allocator or a profiler, and so lose mpirr's libraries.
char** with_own_preloads(Strings environment) {
  if (runtime.preload == nullptr || runtime.claimed || environment == nullptr) return const_cast<char**>(environment);
  Strings entry = environment;
  while (*entry != nullptr && !std::string_view(*entry).starts_with("LD_PRELOAD=")) ++entry;
  // Nothing is allocated in the common case, which may be a child of fork in a program with threads.
  if (*entry == nullptr || contains(*entry, kLibraryName)) return const_cast<char**>(environment);
  Environment changed(strings_of(environment));
  std::string own;
  for (const std::string_view library : split(runtime.preload, ':')) {
    if (is_own_library(library)) own.append(library).append(":");
    // At each exec, rr writes its library's name over this padding.
    if (contains(library, "librrpreload")) own.append(library).append("::::");
  }
  changed.set("LD_PRELOAD", own + changed.get("LD_PRELOAD").value_or(""));
  allow_preload_before_sanitizer(changed);
  return lasting_strings(changed.entries());
}

char** environment_for_child(Strings environment) {
  if (!in_scratch_view()) return with_own_preloads(environment);
  Environment changed(strings_of(environment));
  Settings settings = runtime.replay->settings;
  settings.is_child = true;
  settings.encode(changed);
  changed.set("LD_PRELOAD", settings.preload);
  return lasting_strings(changed.entries());
}

// For the functions that take no environment.
template <typename Run>
auto with_child_environment(Run run) {
  if (!in_scratch_view()) return run();
  char** const own = std::exchange(environ, environment_for_child(environ));
  const auto result = run();
  environ = own;
  return result;
}

}  // namespace

// For execl and its kin, whose arguments cannot be passed on.
void prepare_forked_child() { environ = environment_for_child(environ); }

// These make no crossing, from which a child of vfork would not bring its parent back.
MPIRR_INTERPOSE(int, execve, (const char* path, Strings arguments, Strings environment)) {
  return MPIRR_NEXT(execve)(program_for_child(path), arguments, environment_for_child(environment));
}

MPIRR_INTERPOSE(int, execvpe, (const char* name, Strings arguments, Strings environment)) {
  return MPIRR_NEXT(execvpe)(program_for_child(name), arguments, environment_for_child(environment));
}

MPIRR_INTERPOSE(int, execv, (const char* path, Strings arguments)) { return mpirr_execve(path, arguments, environ); }

MPIRR_INTERPOSE(int, execvp, (const char* name, Strings arguments)) { return mpirr_execvpe(name, arguments, environ); }

MPIRR_ENTRY(int, posix_spawn,
            (pid_t * pid, const char* path, const posix_spawn_file_actions_t* actions,
             const posix_spawnattr_t* attributes, Strings arguments, Strings environment)) {
  return MPIRR_NEXT(posix_spawn)(pid, program_for_child(path), actions, attributes, arguments,
                                 environment_for_child(environment));
}

MPIRR_ENTRY(int, posix_spawnp,
            (pid_t * pid, const char* name, const posix_spawn_file_actions_t* actions,
             const posix_spawnattr_t* attributes, Strings arguments, Strings environment)) {
  return MPIRR_NEXT(posix_spawnp)(pid, program_for_child(name), actions, attributes, arguments,
                                  environment_for_child(environment));
}

// glibc opens the file in the child, unseen.
MPIRR_INTERPOSE(int, posix_spawn_file_actions_addopen,
                (posix_spawn_file_actions_t * actions, int descriptor, const char* path, int flags, mode_t mode)) {
  std::string place;
  if (in_scratch_view()) place = (Unnoticed(), stand_in_without_record(absolute_path(AT_FDCWD, path), flags));
  return MPIRR_NEXT(posix_spawn_file_actions_addopen)(actions, descriptor, in_scratch_view() ? place.c_str() : path,
                                                      flags, mode);
}

// The command runs for its output and its files, but its status is the recorded one.
MPIRR_ENTRY(int, system, (const char* command)) {
  const int status = with_child_environment([&] { return MPIRR_NEXT(system)(command); });
  return take_input({InputKind::kProcess, "system", command != nullptr ? command : ""}, [&] { return status; });
}

// What a command wrote to the rank is in the journal, so a replay does not run it.
MPIRR_ENTRY(FILE*, popen, (const char* command, const char* mode)) {
  const InputRequest request{InputKind::kProcess, "popen", command};
  const auto answer = input_mode() == Mode::kReplay ? serve_input(request) : std::nullopt;
  if (answer && answer->deliver() == -1) return nullptr;
  const bool reads = std::strchr(mode, 'r') != nullptr;
  FILE* stream = with_child_environment([&] { return MPIRR_NEXT(popen)(answer && reads ? "exit" : command, mode); });
  const bool is_recorded = !answer && records_inputs();
  if (is_recorded) record_input(request, stream != nullptr ? 0 : -1);
  if (stream != nullptr && (is_recorded || answer)) {
    track_descriptor(fileno(stream), command, Reads::kJournalled);
    watch_stream(stream);
  }
  return stream;
}

MPIRR_ENTRY(int, pclose, (FILE * stream)) {
  const uint32_t tag = descriptor_tag(fileno(stream));
  forget_descriptor(fileno(stream));
  const int status = MPIRR_NEXT(pclose)(stream);
  return take_input({InputKind::kProcess, "pclose", {}, tag}, [&] { return status; });
}

}  // namespace mpirr::journal
