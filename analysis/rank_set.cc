#include "analysis/rank_set.h"

#include <fmt/core.h>

#include <algorithm>

namespace mpirr::analysis {
namespace {

constexpr size_t kLongestRankList = 60;

}  // namespace

RankSet::RankSet(const std::vector<int>& ranks) {
  for (const int rank : ranks) append({rank, rank + 1});
}

RankSet::RankSet(std::initializer_list<const format::Members*> groups, int job_size) {
  std::vector<Range> pieces;
  for (const format::Members* group : groups) {
    for (const auto [first, stride, count] : group->runs()) {
      if (count > 0 && std::abs(stride) <= 1) {
        const int last = first + stride * (count - 1);
        pieces.push_back({std::min(first, last), std::max(first, last) + 1});
      } else {
        for (int i = 0; i < count; ++i) pieces.push_back({first + stride * i, first + stride * i + 1});
      }
    }
  }
  std::ranges::sort(pieces, {}, &Range::first);
  for (const Range& piece : pieces) append({std::max(piece.first, 0), std::min(piece.end, job_size)});
}

RankSet RankSet::all(int job_size) {
  RankSet set;
  set.append({0, job_size});
  return set;
}

RankSet RankSet::without(const std::vector<int>& ranks) const {
  RankSet rest;
  auto rank = ranks.begin();
  for (Range range : ranges_) {
    for (; rank != ranks.end() && *rank < range.end; ++rank) {
      rest.append({range.first, *rank});
      range.first = std::max(range.first, *rank + 1);
    }
    rest.append(range);
  }
  return rest;
}

size_t RankSet::size() const {
  size_t size = 0;
  for (const Range& range : ranges_) size += range.end - range.first;
  return size;
}

std::string RankSet::name() const {
  std::string text = size() == 1 ? "rank " : "ranks ";
  for (const Range& range : ranges_) {
    std::string item = std::to_string(range.first);
    if (range.end - range.first > 1) item += fmt::format("-{}", range.end - 1);
    if (text.size() + item.size() > kLongestRankList) return fmt::format("{}... ({} in all)", text, size());
    text += &range == &ranges_.back() ? item : item + ",";
  }
  return text;
}

void RankSet::append(Range range) {
  if (range.first >= range.end) return;
  if (ranges_.empty() || ranges_.back().end < range.first) return ranges_.push_back(range);
  ranges_.back().end = std::max(ranges_.back().end, range.end);
}

}  // namespace mpirr::analysis
