#include "base/rank_list.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace mpirr {
namespace {

std::optional<int> take_rank(std::string_view& text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const auto rank = parse_integer<int>(text.substr(0, digits));
  text = trim(text.substr(digits));
  return rank && *rank < kMaxRanks ? rank : std::nullopt;
}

bool take_mark(std::string_view& text, std::string_view mark) {
  if (!text.starts_with(mark)) return false;
  text = trim(text.substr(mark.size()));
  return true;
}

}  // namespace

std::vector<int> parse_rank_list(std::string_view text, size_t most) {
  std::vector<std::pair<int, int>> ranges;
  std::string_view rest = trim(text);
  do {
    const auto first = take_rank(rest);
    // Word processors turn a dash between numbers into an en dash.
    const auto last = take_mark(rest, "-") || take_mark(rest, "\u2013") ? take_rank(rest) : first;
    if (!first || !last || *last < *first) {
      throw Error("'{}' is not a list of ranks below {}; write it like 0,2-5", text, kMaxRanks);
    }
    ranges.emplace_back(*first, *last);
    take_mark(rest, ",");
  } while (!rest.empty());

  std::ranges::sort(ranges);
  std::vector<int> ranks;
  for (const auto& [first, last] : ranges) {
    for (int rank = ranks.empty() ? first : std::max(first, ranks.back() + 1); rank <= last; ++rank) {
      if (ranks.size() == most) return ranks;
      ranks.push_back(rank);
    }
  }
  return ranks;
}

int parse_rank(std::string_view text) {
  std::string_view rest = trim(text);
  const auto rank = take_rank(rest);
  if (!rank || !rest.empty()) throw Error("'{}' is not a rank; give one number, counted from 0", text);
  return *rank;
}

std::string format_rank_list(const std::vector<int>& ranks) {
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(ranks[first]) : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  return join(ranges, ",");
}

std::string name_ranks(const std::vector<int>& ranks) {
  return fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s", format_rank_list(ranks));
}

}  // namespace mpirr
