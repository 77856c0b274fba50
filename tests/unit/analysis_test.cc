// The states that real jobs reach only by chance, or at great size. tests/e2e/test_why.py has the everyday faults.
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <deque>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "analysis/diagnosis.h"
#include "analysis/messages.h"
#include "analysis/timeline.h"
#include "base/janitor.h"
#include "base/rank_list.h"
#include "recording/transcript.h"
#include "tests/unit/written_rank.h"

namespace mpirr::recording::analysis_test {

using analysis::Cause;
using testing::ElementsAre;
using testing::HasSubstr;
using Rank = WrittenRank;

class WrittenJob : public testing::Test {
 protected:
  // Ranks that have initialised MPI, of a job that may have more.
  void start(int recorded, int size = 0) {
    for (int rank = 0; rank < recorded; ++rank)
      ranks.emplace_back(directory.path(), rank, std::max(size, recorded)).init();
  }

  Recording recording() const { return Recording(directory.path()); }

  // Returns the text.
  std::string expect_diagnosis(Cause cause, const std::vector<int>& culprits) const {
    const analysis::Diagnosis diagnosis = analysis::diagnose(recording(), "rec");
    std::string text = analysis::diagnosis_text(diagnosis);
    EXPECT_EQ(cause_name(diagnosis.cause), cause_name(cause)) << text;
    EXPECT_EQ(diagnosis.culprits, culprits) << text;
    return text;
  }

  std::vector<analysis::Message> matched_messages() const {
    std::vector<analysis::Message> messages;
    analysis::MatchedMessages(recording(), {0, 1}).for_each([&](const auto& message) { messages.push_back(message); });
    return messages;
  }

  static uint64_t post(Rank& rank, const CallHead& head, RequestId request) {
    return rank.call(Rank::in_form(CallForm::kNonblocking, head), {.new_request = request});
  }
  static uint64_t complete(Rank& rank, RequestId request, int from, int tag = 0) {
    return rank.call(Rank::wait_all({request}), {.completions = {{request, Envelope{from, tag, 8}}}});
  }
  static uint64_t take(Rank& rank, int from, int tag = 0) {
    return rank.call(Rank::receive(from, tag), {.matched = Envelope{from, tag, 8}});
  }

  TemporaryDirectory directory;
  std::deque<Rank> ranks;
};

using Why = WrittenJob;
using Matching = WrittenJob;

constexpr int64_t kInstantNs = 1000;

TEST_F(Why, ReceivesWhoseMessagesAreOnTheirWayAreNoDeadlock) {
  start(2);
  for (int rank = 0; rank < 2; ++rank) {
    ranks[rank].call(Rank::send(1 - rank));
    ranks[rank].hang_in(Rank::receive(1 - rank));
  }
  expect_diagnosis(Cause::kTimeout, {});
}

TEST_F(Why, SendsThatHadOnlyJustBegunAreNoDeadlock) {
  start(2);
  for (int rank = 0; rank < 2; ++rank) ranks[rank].hang_in(Rank::send(1 - rank), kInstantNs);
  expect_diagnosis(Cause::kTimeout, {});
}

TEST_F(Why, AnAllreduceWithLargeCountsWaitsFromItsFirstMoment) {
  start(2);
  ranks[0].hang_in(Rank::collective("MPI_Allreduce_c"), kInstantNs);
  ranks[1].hang_in(Rank::receive(0));
  expect_diagnosis(Cause::kDeadlock, {0, 1});
}

TEST_F(Why, APersistentBarrierWaitsFromItsFirstMoment) {
  start(2);
  for (Rank& rank : ranks) {
    rank.call(Rank::in_form(CallForm::kPersistent, Rank::collective("MPI_Barrier_init")), {.new_request = 1});
  }
  ranks[0].call({.function = "MPI_Start", .kind = CallKind::kStart, .requests = {1}});
  ranks[0].hang_in(Rank::wait_all({1}), kInstantNs);
  ranks[1].hang_in(Rank::receive(0));
  expect_diagnosis(Cause::kDeadlock, {0, 1});
}

TEST_F(Why, AThreadOutsideMpiMayStillSend) {
  start(2);
  for (int rank = 0; rank < 2; ++rank) {
    ranks[rank].enter(Rank::receive(1 - rank), 1);
    ranks[rank].time_out();
  }
  EXPECT_NE(analysis::diagnose(recording(), "rec").cause, Cause::kDeadlock);
}

TEST_F(Why, WaitanyNeedsOnlyOnePeerThatCanGoOn) {
  start(3);
  post(ranks[0], Rank::receive(1), 1);
  post(ranks[0], Rank::receive(2), 2);
  ranks[0].hang_in({.function = "MPI_Waitany", .kind = CallKind::kCompleteAny, .requests = {1, 2}});
  ranks[1].hang_in(Rank::receive(0));
  ranks[2].time_out();
  expect_diagnosis(Cause::kTimeout, {2});
}

TEST_F(Why, RanksThatWereNotRecordedCostNoMemory) {
  start(3, kMaxRanks);
  ranks[0].hang_in(Rank::collective("MPI_Barrier"));
  ranks[1].hang_in(Rank::receive(kAnySource));
  ranks[2].hang_in(Rank::collective("MPI_Barrier"));
  ranks.emplace_back(directory.path(), 5, kMaxRanks).hang_in({.function = "MPI_Init", .kind = CallKind::kInit});
  const auto peak_kib = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  const int64_t before = peak_kib();
  const std::string text = expect_diagnosis(Cause::kTimeout, {});
  EXPECT_LT(peak_kib() - before, 16 << 10);
  EXPECT_THAT(text, HasSubstr("waiting for ranks 1,3-16777215 (unless already there) to join"));
  EXPECT_THAT(text, HasSubstr("waiting for ranks 3-4,6-16777215 (unless already there) to reach the start-up"));
}

TEST_F(Why, OneMessageMeetsOnlyOneOfTwoWildcardReceives) {
  start(2);
  post(ranks[0], Rank::receive(kAnySource), 1);
  post(ranks[0], Rank::receive(kAnySource), 2);
  ranks[0].hang_in(Rank::wait_all({1, 2}));
  ranks[1].call(Rank::send(0));
  ranks[1].hang_in(Rank::kFinalize);
  expect_diagnosis(Cause::kDeadlock, {0});
}

TEST_F(Why, AWildcardReceiveThatACycleCouldServeMerelyWaits) {
  start(4);
  ranks[0].hang_in(Rank::receive(kAnySource));
  ranks[1].hang_in(Rank::receive(0));
  ranks[2].hang_in(Rank::receive(3));
  ranks[3].hang_in(Rank::receive(2));
  expect_diagnosis(Cause::kDeadlock, {2, 3});
}

TEST_F(Why, ABufferedSendInAWaitallBlamesNobody) {
  start(4);
  post(ranks[0], Rank::send(1, 5), 1);
  post(ranks[0], Rank::receive(2), 2);
  ranks[0].hang_in(Rank::wait_all({1, 2}));
  ranks[1].hang_in(Rank::receive(0));
  ranks[2].hang_in(Rank::receive(3));
  ranks[3].hang_in(Rank::receive(2));
  expect_diagnosis(Cause::kDeadlock, {2, 3});
}

TEST_F(Why, ALongChainEndsInItsCycleAndIsFolded) {
  constexpr int kSize = 300;
  start(kSize);
  for (int rank = 0; rank < kSize; ++rank) ranks[rank].hang_in(Rank::receive(rank == 0 ? 1 : rank - 1));
  const std::string text = expect_diagnosis(Cause::kDeadlock, {0, 1});
  EXPECT_THAT(text, HasSubstr("ranks 0-299: MPI_Recv"));
  EXPECT_LT(std::ranges::count(text, '\n'), 20);
}

TEST_F(Why, ARankThatWasNotRecordedIsNeverAccused) {
  start(2, 3);
  ranks[0].hang_in(Rank::receive(2));
  ranks[1].hang_in(Rank::collective("MPI_Barrier"));
  EXPECT_THAT(expect_diagnosis(Cause::kTimeout, {}), HasSubstr("rank 2 did, which was not recorded"));
}

TEST_F(Why, AnIncompleteJournalProvesNoDeadlock) {
  start(2);
  ranks[0].hang_in(Rank::receive(1));
  ranks[1].journal().mark_incomplete("the disk is full");
  ranks[1].hang_in(Rank::receive(0));
  EXPECT_THAT(expect_diagnosis(Cause::kTimeout, {}), HasSubstr("incomplete because the disk is full"));
}

TEST_F(Why, ADamagedJournalIsNamedAndTheRestStillJudged) {
  start(3);
  for (int rank = 0; rank < 3; ++rank) ranks[rank].hang_in(Rank::receive(rank == 0 ? 1 : 0));
  fs::resize_file(ranks[2].directory() / "journal", 100);
  EXPECT_THAT(expect_diagnosis(Cause::kDeadlock, {0, 1}), HasSubstr("rank-2/journal, offset 100"));
}

TEST_F(Why, RanksWithoutAnEndCanStillBeDeadlocked) {
  start(2);
  for (int rank = 0; rank < 2; ++rank) {
    ranks[rank].hang_in(Rank::send(1 - rank));
    fs::remove(ranks[rank].directory() / kEndName);
    // Or else the reader waits for a supervisor that may still be closing it.
    fs::last_write_time(ranks[rank].directory(), fs::file_time_type::clock::now() - std::chrono::hours(1));
  }
  EXPECT_THAT(expect_diagnosis(Cause::kDeadlock, {0, 1}), HasSubstr("never closed"));
}

TEST_F(Why, ARankThatLostItsPeerComesSecondWhateverTheClocksSay) {
  ranks.emplace_back(directory.path(), 0, 2, Rank::Host{"slow", -60 * Rank::kSecondNs}).init();
  ranks.emplace_back(directory.path(), 1, 2).init();
  ranks[0].enter(Rank::receive(1));
  ranks[0].end({.exit_code = 15}, EndedBy::Itself, kInstantNs, 15);
  ranks[1].end({.signal = SIGSEGV}, EndedBy::Itself, kInstantNs);
  EXPECT_THAT(expect_diagnosis(Cause::kSignal, {1}), HasSubstr("Then rank 0 failed too"));
}

TEST_F(Why, AnMpiAbortThatReturnedIsStillTheCause) {
  start(2);
  ranks[0].finish();
  ranks[1].call({.function = "MPI_Abort", .kind = CallKind::kAbort, .abort_code = 42});
  ranks[1].end({.signal = SIGSEGV}, EndedBy::Itself, kInstantNs, 42);
  EXPECT_THAT(expect_diagnosis(Cause::kAbort, {1}), HasSubstr("called MPI_Abort with code 42"));
}

TEST_F(Why, ARankThatQuitsOnceTheJobIsBeingKilledIsNotToBlame) {
  start(2);
  ranks[0].end({.signal = SIGTERM}, EndedBy::Launcher, kInstantNs);
  ranks[1].end({}, EndedBy::Itself, 2 * kInstantNs);
  expect_diagnosis(Cause::kKilled, {});
}

TEST_F(Why, AnMpiErrorAfterTheTimeoutIsNoFailure) {
  start(2);
  ranks[0].time_out(kInstantNs);
  ranks[1].enter(Rank::receive(0));
  ranks[1].end({.exit_code = 15}, EndedBy::Itself, Rank::kSecondNs, 15);
  EXPECT_EQ(analysis::diagnose(recording(), "rec").cause, Cause::kTimeout);
}

TEST_F(Why, ARankStuckInsideMpiInitIsFoundByThePmiBarrier) {
  for (int number = 0; number < 3; ++number) {
    Rank& rank = ranks.emplace_back(directory.path(), number, 3);
    if (number != 1) TranscriptWriter(rank.directory()).append({.message = "cmd=barrier_in\n"});
    rank.hang_in({.function = "MPI_Init", .kind = CallKind::kInit});
  }
  EXPECT_THAT(expect_diagnosis(Cause::kTimeout, {1}), HasSubstr("rank 1, which never reached the PMI barrier"));
}

TEST_F(Why, TheRankWithAnotherReductionIsListedThoughTheJobEndedWell) {
  start(3);
  for (int rank = 0; rank < 3; ++rank) {
    CallHead reduction = Rank::collective("MPI_Allreduce");
    reduction.reduction = rank == 0 ? Reduction::kMax : Reduction::kSum;
    ranks[rank].call(Rank::collective("MPI_Barrier"));
    ranks[rank].call(reduction);
    ranks[rank].finish();
  }
  EXPECT_THAT(expect_diagnosis(Cause::kOk, {}), HasSubstr("rank 0: MPI_Allreduce(op=MPI_MAX)"));
}

TEST_F(Matching, ReceivesMatchInTheOrderOfPostingNotOfCompletion) {
  start(2);
  std::mt19937 random(1);
  std::vector<int> tags(200);
  std::vector<uint64_t> sends;
  std::vector<RequestId> requests;
  for (int& tag : tags) {
    tag = static_cast<int>(random() % 3);
    sends.push_back(ranks[0].call(Rank::send(1, tag)));
    requests.push_back(requests.size() + 1);
    post(ranks[1], Rank::receive(kAnySource, kAnyTag), requests.back());
  }
  std::ranges::shuffle(requests, random);
  for (const RequestId request : requests) complete(ranks[1], request, 0, tags[request - 1]);
  for (Rank& rank : ranks) rank.finish();

  const std::vector<analysis::Message> messages = matched_messages();
  ASSERT_EQ(messages.size(), tags.size());
  for (size_t i = 0; i < messages.size(); ++i) EXPECT_EQ(messages[i].sent.call, sends[requests[i] - 1]);
}

TEST_F(Matching, ACancelledSendIsPassedOverAndAnOpenReceiveIsNot) {
  start(2);
  post(ranks[0], Rank::send(1), 1);
  ranks[0].call(Rank::wait_all({1}), {.completions = {{.request = 1, .cancelled = true}}});
  ranks[0].call(Rank::send(1));
  const uint64_t second = ranks[0].call(Rank::send(1));
  post(ranks[1], Rank::receive(0), 1);
  const uint64_t received = take(ranks[1], 0);
  for (Rank& rank : ranks) rank.finish();

  ASSERT_EQ(analysis::messages_received(recording(), 1).size(), 1);
  const analysis::Message message = analysis::match_message(recording(), 1, 0);
  EXPECT_EQ(message.received.call, received);
  EXPECT_EQ(message.sent.call, second);
  EXPECT_TRUE(message.certain);
}

TEST_F(Matching, AnOpenWildcardReceiveMakesLaterMatchesUncertain) {
  start(2);
  for (int i = 0; i < 3; ++i) ranks[0].call(Rank::send(1));
  take(ranks[1], 0);
  post(ranks[1], Rank::receive(kAnySource), 1);
  take(ranks[1], 0);
  for (Rank& rank : ranks) rank.finish();
  const std::vector<analysis::Message> messages = matched_messages();
  ASSERT_EQ(messages.size(), 2);
  EXPECT_TRUE(messages[0].certain);
  EXPECT_FALSE(messages[1].certain);
}

TEST_F(Matching, ThreadsThatSendAtOnceMakeOnlyTheirChannelUncertain) {
  start(2);
  for (const int tag : {0, 1}) ranks[0].call(Rank::send(1, tag));
  ranks[0].call(Rank::send(1, 0), {}, 1);
  ranks[0].call(Rank::send(1, 1));
  ranks[0].compute(-kInstantNs / 2);
  ranks[0].call(Rank::send(1, 1), {}, 1);
  for (const int tag : {0, 0, 1, 1, 1}) take(ranks[1], 0, tag);
  for (Rank& rank : ranks) rank.finish();
  const std::vector<analysis::Message> messages = matched_messages();
  ASSERT_EQ(messages.size(), 5);
  for (const analysis::Message& message : messages) EXPECT_EQ(message.certain, message.tag == 0);
}

TEST_F(Matching, ASenderThatWasNotRecordedIsStillNamed) {
  start(1, 3);
  take(ranks[0], 2);
  ranks[0].finish();
  const analysis::Message message = analysis::match_message(recording(), 0, 0);
  EXPECT_EQ(message.sent.rank, 2);
  EXPECT_EQ(message.sent.call, 0);
}

TEST_F(Matching, NoArrowOfTheTimelinePointsBackThoughAClockIsWrong) {
  ranks.emplace_back(directory.path(), 0, 2).init();
  ranks.emplace_back(directory.path(), 1, 2, Rank::Host{"slow \"one\"", -60 * Rank::kSecondNs}).init();
  ranks[0].call(Rank::send(1));
  take(ranks[1], 0);
  ranks[1].call(Rank::send(0));
  ranks[0].compute(kInstantNs);
  take(ranks[0], 1);
  for (Rank& rank : ranks) rank.finish();

  const fs::path path = directory.path() / "timeline.json";
  EXPECT_EQ(analysis::write_timeline(recording(), {0, 1}, path).messages, 2);
  std::map<int, double> flight_times;
  const nlohmann::json timeline = nlohmann::json::parse(std::ifstream(path));
  for (const nlohmann::json& event : timeline["traceEvents"]) {
    if (event.contains("id")) flight_times[event["id"]] += (event["ph"] == "s" ? -1 : 1) * event["ts"].get<double>();
  }
  const auto is_forward = testing::Pair(testing::_, testing::Gt(0));
  EXPECT_THAT(flight_times, ElementsAre(is_forward, is_forward));
}

}  // namespace mpirr::recording::analysis_test
