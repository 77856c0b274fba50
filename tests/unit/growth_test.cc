// What keeps memory from growing with a job's size or length, against the plain way of doing the same.
#include <gmock/gmock.h>

#include <random>
#include <set>

#include "analysis/rank_set.h"
#include "analysis/sorted_records.h"
#include "base/rank_list.h"

namespace mpirr::growth_test {

TEST(SortedRecords, ComeBackSortedWhereverTheRunsEnd) {
  using Records = analysis::SortedRecords<int, 8>;
  std::mt19937 random(1);
  for (size_t count = 0; count < 200; ++count) {
    Records records;
    std::vector<int> expected;
    while (expected.size() < count) records.add(expected.emplace_back(random() % 50));
    records.sort();
    std::ranges::sort(expected);
    std::vector<int> found;
    for (Records::Cursor cursor(records); cursor.get() != nullptr; cursor.advance()) found.push_back(*cursor.get());
    ASSERT_EQ(found, expected);
  }
}

TEST(RankSet, HoldsWhatASetOfTheMembersDoes) {
  constexpr int kJobSize = 14;
  std::mt19937 random(1);
  const auto any_rank = [&] { return static_cast<int>(random() % (kJobSize + 3)) - 1; };
  for (int round = 0; round < 2000; ++round) {
    format::Members members;
    std::set<int> expected;
    for (int run = 0; run < 3; ++run) {
      const int stride = static_cast<int>(random() % 7) - 3;
      for (int left = any_rank() / 2, rank = any_rank(); left > 0; --left, rank += stride) {
        members.push_back(rank);
        if (rank >= 0 && rank < kJobSize) expected.insert(rank);
      }
    }
    const std::set<int> removed{any_rank(), any_rank(), any_rank()};
    for (const int rank : removed) expected.erase(rank);
    const auto set = analysis::RankSet({&members}, kJobSize).without({removed.begin(), removed.end()});
    ASSERT_EQ(set.size(), expected.size());
    ASSERT_EQ(set.name(), name_ranks({expected.begin(), expected.end()}));
  }
}

TEST(RankSet, HasANameOfBoundedLength) {
  format::Members even;
  even.append({0, 2, 5000});
  EXPECT_EQ(analysis::RankSet({&even}, kMaxRanks).name(),
            "ranks 0,2,4,6,8,10,12,14,16,18,20,22,24,26,28,30,32,34,36,38,... (5000 in all)");
}

}  // namespace mpirr::growth_test
