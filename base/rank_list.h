// Sets of ranks, written as "0,2-5".
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mpirr {

// Above the largest MPI jobs that have run, and low enough that a list of all ranks fits in memory.
inline constexpr int kMaxRanks = 1 << 24;

// Sorted, without repeats, and never empty. Spaces may stand around commas and dashes, or in place of commas.
// The list is cut off after its first `most` ranks.
std::vector<int> parse_rank_list(std::string_view text, size_t most = kMaxRanks);

int parse_rank(std::string_view text);

// "0,3-511", from sorted ranks.
std::string format_rank_list(const std::vector<int>& ranks);

// "rank 3" or "ranks 0,3-511", from sorted ranks.
std::string name_ranks(const std::vector<int>& ranks);

}  // namespace mpirr
