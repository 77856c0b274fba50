// What the kernel says of processes. One may end at any moment, so absence is never an error.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mpirr {

struct ProcessState {
  char state = '?';  // As in ps(1).
  pid_t parent = 0;
  uint64_t cpu_ticks = 0;
  uint64_t start_ticks = 0;
};

std::optional<ProcessState> process_state(pid_t pid);

std::vector<pid_t> all_processes();

std::vector<pid_t> threads_of(pid_t pid);

std::vector<int> descriptors_of(pid_t pid);

std::vector<pid_t> children_of(pid_t pid);

// Parents stand before their children.
std::vector<pid_t> descendants_of(pid_t pid);

// Names one process for ever: no later one with the same pid, and none on another host, has the same identity.
struct ProcessIdentity {
  std::string boot_id;
  pid_t pid = 0;
  uint64_t start_ticks = 0;

  static ProcessIdentity of(pid_t pid);
  bool is_on_this_host() const;
  bool is_alive() const;
};

struct Span {
  uint64_t begin = 0;
  uint64_t end = 0;

  bool holds(uint64_t address) const { return address >= begin && address < end; }
  size_t size() const { return end - begin; }
  bool operator==(const Span&) const = default;
};

struct Mapping {
  Span span;
  bool is_writable = false;
  bool is_executable = false;
  bool is_shared = false;
  uint64_t offset = 0;
  uint64_t inode = 0;
  std::string path;
  uint64_t device = 0;

  bool operator==(const Mapping&) const = default;
};

std::vector<Mapping> mappings_of(pid_t thread);
// From the text of /proc/PID/maps.
std::vector<Mapping> parse_mappings(std::string_view maps);

// How often the process has gone to sleep. rr does so after each event.
uint64_t sleeps_of(pid_t pid);

// The rest of the line that starts with `label` in a file such as /proc/cpuinfo or /proc/PID/status.
std::string labelled_value(const std::string& path, std::string_view label);

}  // namespace mpirr
