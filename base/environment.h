// An environment for a child process, as a value. Variables keep their order, but one that is set goes last.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mpirr {

class Environment {
 public:
  Environment() = default;
  // Each entry is "NAME=value".
  explicit Environment(std::vector<std::string> entries) : entries_(std::move(entries)) {}
  static Environment current();

  std::optional<std::string> get(std::string_view name) const;
  bool has(std::string_view name) const { return get(name).has_value(); }
  std::optional<int> get_integer(std::string_view name) const;

  void set(std::string_view name, std::string_view value);
  void unset(std::string_view name);
  void unset_if(auto is_unwanted_entry) { std::erase_if(entries_, is_unwanted_entry); }
  // Puts `item` at the front of a list with colons, such as LD_PRELOAD.
  void prepend(std::string_view name, std::string_view item);

  const std::vector<std::string>& entries() const { return entries_; }

 private:
  std::vector<std::string> entries_;
};

}  // namespace mpirr
