#include "launcher/audit.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/procfs.h"
#include "base/text.h"
#include "format/layout.h"
#include "launcher/notices.h"
#include "recording/shared_memory.h"
#include "rr/header.h"
#include "rr/mappings.h"

namespace mpirr::launcher {
namespace {

using recording::SharedMappings;

constexpr std::chrono::seconds kRarestLook{5};
constexpr size_t kMostSuspects = 4096;

// All that a closed trace has seen, however short-lived.
SharedMappings read_trace_mappings(const fs::path& trace) {
  SharedMappings mappings;
  for (const rr::MappedFile& file : rr::read_mapped_files(trace)) {
    if (!file.shared) continue;
    mappings.push_back(
        recording::normalised({file.path, file.device, file.inode, file.offset, file.length, file.writable}));
  }
  return mappings;
}

// False also for a process that has ended, which may have been a short-lived child of the rank.
bool is_stranger(pid_t pid) {
  for (auto state = process_state(pid); state; state = process_state(state->parent)) {
    if (state->parent == getpid()) return false;
    if (state->parent <= 1) return true;
  }
  return false;
}

}  // namespace

void Audit::look(const RankProcess& rank) {
  const auto now = Clock::now();
  if (now < next_look_) return;
  next_look_ = now + std::min<Clock::duration>((now - start_) / 4, kRarestLook);
  if (plan_.recorder) {
    for (const pid_t pid : rank.processes()) suspect(recording::shared_among(mappings_of(pid)));
  } else {
    suspect(recording::read_program_mappings(plan_.rank_directory));
  }

  // A search reads every process on the node, so each suspect gets one whenever its age has doubled.
  SharedMappings due;
  for (auto& [mapping, times] : suspects_) {
    if (now < times.next_search || findings_.contains(mapping.path)) continue;
    times.next_search = now + (now - times.first_seen);
    due.push_back(mapping);
  }
  if (!due.empty()) search_other_processes(due);
}

void Audit::conclude(recording::RankEnd& end) {
  const fs::path trace = plan_.rank_directory / format::kTraceName;
  try {
    suspect(plan_.recorder && rr::is_closed(trace) ? read_trace_mappings(trace)
                                                   : recording::read_program_mappings(plan_.rank_directory));
  } catch (const Error& error) {
    end.notes.push_back(fmt::format("the audit of shared memory is incomplete: {}", error.what()));
  }
  for (const auto& [mapping, times] : suspects_) end.mappings.push_back(mapping);
  for (const auto& [path, finding] : findings_) end.shared_memory.push_back(finding);
}

void Audit::suspect(const SharedMappings& mappings) {
  const std::string own_files = fs::weakly_canonical(plan_.rank_directory) / "";
  for (const recording::SharedMapping& mapping : mappings) {
    const std::string& path = mapping.path;
    // Anonymous memory is shared only with children; rr's buffers are rr's; and nobody writes to locale tables.
    const bool is_harmless = !path.starts_with('/') || path == "/dev/zero" || contains(path, "rr-shared-") ||
                             path.starts_with(own_files) || (!mapping.writable && path.starts_with("/usr/"));
    if (recording::is_device(path)) {
      if (plan_.recorder) report(path, fmt::format("maps the device {}", path));
    } else if (!is_harmless && suspects_.size() < kMostSuspects) {
      suspects_.try_emplace(mapping, Suspect{.first_seen = Clock::now()});
    }
  }
}

void Audit::search_other_processes(const SharedMappings& wanted) {
  for (const pid_t pid : all_processes()) {
    for (const recording::SharedMapping& theirs : recording::shared_among(mappings_of(pid))) {
      const auto ours =
          std::ranges::find_if(wanted, [&](const auto& mapping) { return mapping.is_written_by(theirs); });
      if (ours == wanted.end() || !is_stranger(pid)) continue;
      const std::string name = labelled_value(fmt::format("/proc/{}/status", pid), "Name");
      report(ours->path, fmt::format("{}process {} ({})", recording::sharing_of(*ours), pid, name));
    }
  }
}

void Audit::report(const std::string& path, const std::string& finding) {
  if (!findings_.try_emplace(path, finding).second) return;
  say_once(plan_, recording::is_device(path) ? "a device" : "shared memory",
           fmt::format("rank {} {}, so it will not replay{}; mpirr info lists all such ranks", plan_.placement.rank,
                       printable(finding), plan_.recorder ? " under rr" : ""));
}

}  // namespace mpirr::launcher
