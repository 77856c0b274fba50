#include "rr/command.h"

#include <algorithm>

#include "base/error.h"
#include "base/host.h"
#include "base/installation.h"
#include "base/node_cache.h"
#include "base/text.h"
#include "rr/header.h"
#include "rr/protocol.h"

namespace mpirr::rr {
namespace {

// High enough to leave alone the numbers that a launcher or a script has given a meaning.
constexpr int kPidFdNumber = 511;

bool predates_split_vvar(const Program& rr) {
  const auto parts = split(rr.version, '.');
  if (parts.size() < 2) return false;
  return std::pair(parse_integer<int>(parts[0]).value_or(0), parse_integer<int>(parts[1]).value_or(0)) <
         std::pair(5, 9);
}

// Returns rr's words up to the subcommand.
std::vector<std::string> prepare_rr(const Program& rr, bool counters, Environment& environment) {
  std::string cures{kCureSlowCompression};
  if (!counters) cures += kCureNoCounters;
  if (predates_split_vvar(rr)) cures += kCureSplitVvar;
  environment.set(kShimVariable, cures);
  environment.set("LD_PRELOAD", preloadable_part(kShimName).string());
  // rr's default is in the home directory, which nodes share.
  environment.set(kCpuLockVariable, (node_cache_directory() / "rr-cpus").string());
  std::vector<std::string> words = rr.start;
  words.emplace_back(kQuietFlag);
  // Naming a CPU skips its identification (5.6 knows no Zen 4 or Sapphire Rapids), and this one skips the checks for
  // Intel's faults, which abort on a still counter.
  if (!counters) words.emplace_back("--microarch=AMD Zen");
  return words;
}

}  // namespace

Launch record_command(const Recorder& recorder, Launch command, const RecordOptions& options) {
  const std::string preload = command.environment.get("LD_PRELOAD").value_or("");
  std::vector<std::string> words = prepare_rr(recorder.program, recorder.counters, command.environment);
  std::string cures = command.environment.get(kShimVariable).value_or("") + kCureLackOfRoom;
  if (!recorder.counters) cures += kCureUnplacedSignals;
  if (recorder.watches_blocking) cures += kCureNoSwitchEvent;
  command.environment.set(kShimVariable, cures);
  command.environment.set(kTraceVariable, fs::weakly_canonical(fs::absolute(options.trace)).string());
  words.insert(words.end(), {"record", "--wait", "--output-trace-dir", options.trace});
  words.push_back(recorder.buffered ? fmt::format("--syscall-buffer-size={}", kBufferSize >> 10U)
                                    : "--no-syscall-buffer");
  if (options.cpu) words.push_back(fmt::format("--bind-to-cpu={}", *options.cpu));
  words.insert(words.end(), options.flags.begin(), options.flags.end());
  words.insert(words.end(), {installed_part(kStubName), std::to_string(kPidFdNumber), options.leading_library, preload,
                             command.program});
  command.arguments.insert(command.arguments.begin(), words.begin(), words.end());
  command.program = recorder.program.start.front();
  command.redirects.push_back({options.pid_fd, kPidFdNumber});
  command.before_exec = [earlier = std::move(command.before_exec)] {
    if (earlier) earlier();
    mask_shielded_signals(SIG_BLOCK);
  };
  return command;
}

Launch replay_command(const Program& rr, const fs::path& trace, bool counters, const std::vector<std::string>& flags) {
  Launch command{.program = rr.start.front()};
  command.arguments = prepare_rr(rr, counters, command.environment);
  command.arguments.emplace_back("replay");
  if (std::ranges::count(allowed_cpus(), read_header(trace).cpu) == 0) command.arguments.emplace_back("--cpu-unbound");
  command.arguments.insert(command.arguments.end(), flags.begin(), flags.end());
  command.arguments.push_back(trace);
  return command;
}

}  // namespace mpirr::rr
