#include "base/procfs.h"

#include <fmt/core.h>
#include <sys/sysmacros.h>

#include <fstream>

#include "base/files.h"
#include "base/text.h"

namespace mpirr {
namespace {

const std::string& this_boot_id() {
  static const std::string id(trim(read_system_file("/proc/sys/kernel/random/boot_id").value_or("")));
  return id;
}

std::vector<pid_t> numbered_entries(const fs::path& directory) {
  std::vector<pid_t> numbers;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; !error && entry != end; entry.increment(error)) {
    if (const auto number = parse_integer<pid_t>(entry->path().filename().string())) numbers.push_back(*number);
  }
  return numbers;
}

// For kernels built without CONFIG_PROC_CHILDREN.
std::vector<pid_t> children_by_search(pid_t parent) {
  std::vector<pid_t> children = all_processes();
  std::erase_if(children, [&](pid_t pid) { return process_state(pid).value_or(ProcessState{}).parent != parent; });
  return children;
}

}  // namespace

std::optional<ProcessState> process_state(pid_t pid) {
  const std::string line = read_system_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  // The command's name, in parentheses, may hold anything. proc(5) numbers the fields after it from 3.
  const auto fields = split(std::string_view(line).substr(line.rfind(')') + 1), ' ');
  if (fields.size() < 20) return std::nullopt;
  const auto field = [&](size_t number) { return parse_integer<uint64_t>(fields[number - 3]).value_or(0); };
  return ProcessState{.state = fields[0][0],
                      .parent = static_cast<pid_t>(field(4)),
                      .cpu_ticks = field(14) + field(15),
                      .start_ticks = field(22)};
}

std::vector<pid_t> all_processes() { return numbered_entries("/proc"); }

std::vector<pid_t> threads_of(pid_t pid) { return numbered_entries(fmt::format("/proc/{}/task", pid)); }

std::vector<int> descriptors_of(pid_t pid) { return numbered_entries(fmt::format("/proc/{}/fd", pid)); }

std::vector<pid_t> children_of(pid_t pid) {
  static const bool kernel_lists_children = read_system_file("/proc/thread-self/children").has_value();
  if (!kernel_lists_children) return children_by_search(pid);
  std::vector<pid_t> children;
  for (const pid_t thread : threads_of(pid)) {
    const std::string list = read_system_file(fmt::format("/proc/{}/task/{}/children", pid, thread)).value_or("");
    for (const std::string_view word : split(list, ' ')) {
      if (const auto child = parse_integer<pid_t>(word)) children.push_back(*child);
    }
  }
  return children;
}

std::vector<pid_t> descendants_of(pid_t pid) {
  std::vector<pid_t> family = children_of(pid);
  for (size_t i = 0; i < family.size(); ++i) {
    for (const pid_t child : children_of(family[i])) family.push_back(child);
  }
  return family;
}

ProcessIdentity ProcessIdentity::of(pid_t pid) {
  return {this_boot_id(), pid, process_state(pid).value_or(ProcessState{}).start_ticks};
}

bool ProcessIdentity::is_on_this_host() const { return boot_id == this_boot_id(); }

bool ProcessIdentity::is_alive() const {
  if (!is_on_this_host()) return false;
  const auto now = process_state(pid);
  return now && now->state != 'Z' && now->start_ticks == start_ticks;
}

std::vector<Mapping> mappings_of(pid_t thread) {
  return parse_mappings(read_system_file(fmt::format("/proc/{}/maps", thread)).value_or(""));
}

std::vector<Mapping> parse_mappings(std::string_view maps) {
  std::vector<Mapping> mappings;
  for (std::string_view line : split(maps, '\n')) {
    const auto number = [&](char end, int base = 16) {
      return parse_integer<uint64_t>(take_word(line, end), base).value_or(0);
    };
    const Span span{number('-'), number(' ')};
    const std::string_view access = take_word(line);
    const uint64_t offset = number(' '), device_major = number(':'), device_minor = number(' '),
                   inode = number(' ', 10);
    mappings.push_back({span, contains(access, "w"), contains(access, "x"), contains(access, "s"), offset, inode,
                        std::string(line.substr(std::min(line.find_first_not_of(' '), line.size()))),
                        makedev(device_major, device_minor)});
  }
  return mappings;
}

std::string labelled_value(const std::string& path, std::string_view label) {
  // Line by line, since all of /proc/cpuinfo takes long to read on a large node.
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(label)) return std::string(trim(std::string_view(line).substr(line.find(':') + 1)));
  }
  return "";
}

uint64_t sleeps_of(pid_t pid) {
  return parse_integer<uint64_t>(labelled_value(fmt::format("/proc/{}/status", pid), "voluntary_ctxt_switches"))
      .value_or(0);
}

}  // namespace mpirr
