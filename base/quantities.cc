#include "base/quantities.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/error.h"
#include "base/text.h"

namespace mpirr {
namespace {

struct Unit {
  std::string_view names;
  double factor;
};

constexpr std::array<Unit, 5> kSecondsPer{{{"ms msec", 1e-3},
                                           {"s sec secs second seconds", 1},
                                           {"m min mins minute minutes", 60},
                                           {"h hr hrs hour hours", 3600},
                                           {"d day days", 86400}}};

constexpr std::array<Unit, 5> kBytesPer{
    {{"b byte bytes", 1}, {"k kb kib", 0x1p10}, {"m mb mib", 0x1p20}, {"g gb gib", 0x1p30}, {"t tb tib", 0x1p40}}};

char ascii_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

std::string take_unit_name(std::string_view& text) {
  std::string name;
  for (text = trim(text); !text.empty() && !contains("0123456789. ", text.substr(0, 1)); text.remove_prefix(1)) {
    name += ascii_lower(text.front());
  }
  text = trim(text);
  return name;
}

// Adds up terms such as "1h 30m". Only a number that stands alone may lack its unit: "1h30" could mean two things.
std::optional<double> sum_of_terms(std::string_view text, std::span<const Unit> units) {
  double sum = 0;
  for (bool first = true; !text.empty(); first = false) {
    double number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
    if (error != std::errc() || !std::isfinite(number) || number < 0) return std::nullopt;
    text = {end, text.end()};
    const std::string name = take_unit_name(text);
    if (name.empty()) return first && text.empty() ? std::optional(number) : std::nullopt;
    const auto unit = std::ranges::find_if(
        units, [&](const Unit& candidate) { return std::ranges::count(split(candidate.names, ' '), name) > 0; });
    if (unit == units.end()) return std::nullopt;
    sum += number * unit->factor;
  }
  return sum;
}

std::optional<double> clock_seconds(std::string_view text) {
  std::optional<uint32_t> days = 0;
  const size_t dash = text.find('-');
  if (dash != std::string_view::npos) {
    days = parse_integer<uint32_t>(text.substr(0, dash));
    text.remove_prefix(dash + 1);
  }
  const auto fields = split(text, ':');
  const bool whole = fields.size() == static_cast<size_t>(std::ranges::count(text, ':')) + 1;
  if (!days || !whole || fields.size() > 3 || (dash != std::string_view::npos && fields.size() < 3)) return {};
  double seconds = 0;
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto field = parse_integer<uint32_t>(fields[i]);
    if (!field || (i > 0 && *field >= 60)) return std::nullopt;
    seconds = seconds * 60 + *field;
  }
  return *days * 86400.0 + seconds;
}

}  // namespace

std::chrono::milliseconds parse_duration(std::string_view text) {
  constexpr double kLongestSeconds = 1e9;
  const auto seconds = contains(text, ":") ? clock_seconds(trim(text)) : sum_of_terms(trim(text), kSecondsPer);
  if (!seconds || *seconds < 1e-3 || *seconds > kLongestSeconds) {
    throw Error("'{}' is not a duration; write it like 90s, 1.5h or 01:30:00", text);
  }
  return std::chrono::milliseconds(std::llround(*seconds * 1e3));
}

uint64_t parse_size(std::string_view text) {
  const auto bytes = sum_of_terms(trim(text), kBytesPer);
  if (!bytes || *bytes < 1 || *bytes > 0x1p62) throw Error("'{}' is not a size; write it like 500M, 2G or 2GiB", text);
  return static_cast<uint64_t>(*bytes);
}

std::string format_duration(std::chrono::nanoseconds duration) {
  const double seconds = std::chrono::duration<double>(duration).count();
  if (seconds < 1) return fmt::format("{:.0f} ms", seconds * 1e3);
  if (seconds < 120) return fmt::format("{:.1f} s", seconds);
  if (seconds < 7200) return fmt::format("{:.1f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

std::string format_size(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto size = static_cast<double>(bytes) / 1024;
  std::string_view prefixes = "KMGTPE";
  for (; size >= 1024; size /= 1024) prefixes.remove_prefix(1);
  return fmt::format("{:.1f} {}iB", size, prefixes.front());
}

std::string format_count(uint64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", number, noun, number == 1 ? "" : "s");
}

int64_t wall_clock_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace mpirr
