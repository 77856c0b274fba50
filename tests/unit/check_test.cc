#include <gmock/gmock.h>

#include <random>

#include "analysis/diagnosis.h"
#include "base/janitor.h"
#include "symbols/source_lines.h"
#include "tests/unit/written_rank.h"

namespace mpirr::recording {
namespace {

// A job in which each message is received as it is sent, and so is sound. It counts its own races by the definition,
// with whole vector clocks.
class RendezvousJob {
 public:
  static constexpr int kRanks = 4;

  explicit RendezvousJob(uint32_t seed) : random_(seed) {
    for (int rank = 0; rank < kRanks; ++rank) ranks_.emplace_back(directory_.path(), rank, kRanks).init();
    for (uint64_t step = 1; step <= 60; ++step) {
      for (WrittenRank& rank : ranks_) rank.site.offset = step;
      below(10) == 0 ? meet() : pass(step);
    }
  }

  analysis::Diagnosis finish() {
    for (WrittenRank& rank : ranks_) rank.finish();
    return analysis::diagnose(Recording(directory_.path()), "rec");
  }
  WrittenRank& rank(int number) { return ranks_[number]; }

  std::set<std::pair<int, uint64_t>> races;  // By rank and call.

 private:
  using VectorClock = std::array<uint64_t, kRanks>;
  struct Wildcard {
    int rank, sender, tag;
    uint64_t step, call;
  };

  int below(int limit) { return static_cast<int>(random_() % limit); }
  static void merge(VectorClock& own, const VectorClock& other) {
    std::ranges::transform(own, other, own.begin(), [](uint64_t a, uint64_t b) { return std::max(a, b); });
  }

  void meet() {
    for (WrittenRank& rank : ranks_) rank.call(WrittenRank::collective("MPI_Barrier"));
    for (const VectorClock& clock : clocks_) merge(clocks_[0], clock);
    clocks_.fill(VectorClock(clocks_[0]));
  }

  void pass(uint64_t step) {
    const int from = below(kRanks), to = (from + 1 + below(kRanks - 1)) % kRanks, tag = below(2);
    const bool is_wild = below(2) == 0;
    ranks_[from].call(WrittenRank::send(to, tag));
    const uint64_t call =
        ranks_[to].call(WrittenRank::receive(is_wild ? kAnySource : from, tag), {.matched = Envelope{from, tag, 8}});
    for (const Wildcard& earlier : wildcards_) {
      if (earlier.rank == to && earlier.tag == tag && earlier.sender != from && clocks_[from][to] < earlier.step)
        races.emplace(to, earlier.call);
    }
    merge(clocks_[to], clocks_[from]);
    clocks_[to][to] = step;
    if (is_wild) wildcards_.push_back({to, from, tag, step, call});
  }

  std::mt19937 random_;
  TemporaryDirectory directory_;
  std::deque<WrittenRank> ranks_;
  std::array<VectorClock, kRanks> clocks_{};
  std::vector<Wildcard> wildcards_;
};

TEST(Check, FindsExactlyTheRacesOfASoundJobAndNoError) {
  size_t total = 0;
  for (uint32_t seed = 0; seed < 40; ++seed) {
    RendezvousJob job(seed);
    std::set<std::pair<int, uint64_t>> found;
    for (const analysis::Finding& finding : job.finish().findings) {
      EXPECT_TRUE(finding.kind.ends_with("race")) << seed << ": " << finding.text;
      found.emplace(finding.rank, finding.call);
    }
    EXPECT_EQ(found, job.races) << seed;
    total += found.size();
  }
  EXPECT_GT(total, 100);
}

TEST(Check, FindsAHiddenDeadlockAfterAnySoundStart) {
  for (uint32_t seed = 0; seed < 10; ++seed) {
    RendezvousJob job(seed);
    for (const int rank : {1, 2}) {
      job.rank(rank).call(WrittenRank::send(3 - rank, 5));
      job.rank(rank).call(WrittenRank::receive(3 - rank, 5), {.matched = Envelope{3 - rank, 5, 8}});
    }
    const analysis::Diagnosis diagnosis = job.finish();
    ASSERT_EQ(diagnosis.leads.size(), 1) << seed;
    EXPECT_EQ(diagnosis.leads[0].kind, "hidden-deadlock");
    EXPECT_THAT(diagnosis.leads[0].ranks, testing::ElementsAre(1, 2));
  }
}

TEST(Names, OfFunctionsAreShort) {
  using symbols::short_function_name;
  EXPECT_EQ(short_function_name("void grid::Mesh<double, std::pair<int, int> >::refine<true>(int) const"),
            "grid::Mesh::refine");
  EXPECT_EQ(short_function_name("(anonymous namespace)::solve(std::vector<int> const&) [clone .cold]"), "solve");
  EXPECT_EQ(short_function_name("Field<3>::operator()(int) const"), "Field::operator()");
  EXPECT_EQ(short_function_name("bool Key::operator<(Key const&)"), "Key::operator<");
  EXPECT_EQ(short_function_name("run()::{lambda(int)#1}::operator()(int) const"), "run::lambda::operator()");
  EXPECT_EQ(short_function_name("label[abi:cxx11](int)"), "label");
  EXPECT_EQ(short_function_name("__grid_MOD_halo"), "__grid_MOD_halo");
}

}  // namespace
}  // namespace mpirr::recording
