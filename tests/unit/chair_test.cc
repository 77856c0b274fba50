// The decisions of a rerun that take minutes of real time, on a clock that the test sets.
#include "rerun/chair.h"

#include <gmock/gmock.h>

namespace mpirr::rerun {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

class ChairTest : public testing::Test {
 protected:
  void start() {
    chair.admit("rec");
    for (Note& note : notes) note.stage = Note::Stage::kReady;
    ASSERT_EQ(after(0s).stage, Order::Stage::kRun);
    for (Note& note : notes) note.stage = Note::Stage::kRunning;
    after(0s);
  }

  void wait_in_call(int rank, int64_t due_ns, std::chrono::milliseconds patience) {
    notes[rank].is_overdue = true;
    notes[rank].due_ns = due_ns;
    notes[rank].patience_ms = patience.count();
  }

  Order after(Clock::duration time, int silent_rank = Order::kNobody) {
    now += time;
    for (int rank = 0; rank < std::ssize(notes); ++rank) {
      if (rank == silent_rank) continue;
      ++notes[rank].beat;
      chair.hear(rank, notes[rank], now);
    }
    return chair.decide(now);
  }

  RerunRequest request;
  Clock::time_point now;
  std::vector<Note> notes{3};
  std::vector<std::string> said;
  Chair chair{request, 3, [this](const std::string& line) { said.push_back(line); }, now};
};

TEST_F(ChairTest, WaitsForARankThatComputes) {
  start();
  wait_in_call(0, 1, 10s);
  wait_in_call(1, 2, 10s);
  EXPECT_EQ(after(10h).stage, Order::Stage::kRun);
}

TEST_F(ChairTest, BlamesTheCallThatWasDueFirstAfterItsOwnTime) {
  start();
  wait_in_call(0, 30, 10s);
  wait_in_call(1, 10, 1h);
  wait_in_call(2, 20, 10s);
  EXPECT_EQ(after(59min).stage, Order::Stage::kRun);
  const Order order = after(2min);
  EXPECT_EQ(order.stage, Order::Stage::kHalt);
  EXPECT_EQ(order.stuck_rank, 1);
}

TEST_F(ChairTest, WaitsForADebugger) {
  start();
  for (const int rank : {0, 1, 2}) wait_in_call(rank, rank, 10s);
  notes[2].is_debugged = true;
  EXPECT_EQ(after(10h).stage, Order::Stage::kRun);
}

TEST_F(ChairTest, OpensTheGateInStepsBeforeItGivesUp) {
  start();
  notes[0].stage = Note::Stage::kAtGate;
  notes[1].stage = Note::Stage::kSettled;
  wait_in_call(2, 1, 10s);
  EXPECT_EQ(after(0s).gate, Order::Gate::kNone);
  EXPECT_EQ(after(2s).gate, Order::Gate::kThoseInCalls);
  EXPECT_EQ(after(11s).gate, Order::Gate::kAll);
  EXPECT_EQ(after(11s).stuck_rank, 2);
}

TEST_F(ChairTest, EndsAJobThatHasLostAKeeper) {
  start();
  EXPECT_EQ(after(kLongestSilence + 1s, 2).stage, Order::Stage::kHalt);
  notes[0].stage = notes[1].stage = Note::Stage::kDone;
  EXPECT_EQ(after(0s, 2).status, 125);
  EXPECT_THAT(said, ElementsAre(HasSubstr("no word from rank 2")));
}

TEST_F(ChairTest, RefusesToPartRanksThatSharedAWindow) {
  chair.admit("rec");
  for (Note& note : notes)
    note = {.stage = Note::Stage::kReady, .host = "a", .recorded_host = "x", .shares_window = true};
  notes[2].host = "b";
  EXPECT_EQ(after(0s).stage, Order::Stage::kHalt);
  for (Note& note : notes) note.stage = Note::Stage::kDone;
  after(0s);
  EXPECT_THAT(said, ElementsAre(HasSubstr("ranks 0 and 2 had shared windows on one host")));
}

}  // namespace
}  // namespace mpirr::rerun
