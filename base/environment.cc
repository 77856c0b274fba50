#include "base/environment.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"

namespace mpirr {
namespace {

auto defines(std::string_view name) {
  return [name](std::string_view entry) { return entry.starts_with(name) && entry.substr(name.size(), 1) == "="; };
}

}  // namespace

Environment Environment::current() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return Environment(std::move(entries));
}

std::optional<std::string> Environment::get(std::string_view name) const {
  const auto entry = std::ranges::find_if(entries_, defines(name));
  if (entry == entries_.end()) return std::nullopt;
  return entry->substr(name.size() + 1);
}

std::optional<int> Environment::get_integer(std::string_view name) const {
  return parse_integer<int>(get(name).value_or(""));
}

void Environment::set(std::string_view name, std::string_view value) {
  // Launchers repeat variables, and programs differ in which copy they take.
  unset(name);
  entries_.push_back(fmt::format("{}={}", name, value));
}

void Environment::unset(std::string_view name) { std::erase_if(entries_, defines(name)); }

void Environment::prepend(std::string_view name, std::string_view item) {
  const std::string rest = get(name).value_or("");
  set(name, rest.empty() ? std::string(item) : fmt::format("{}:{}", item, rest));
}

}  // namespace mpirr
