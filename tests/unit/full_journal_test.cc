// A journal that runs out of room: first for its data, and then for its calls.
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <fstream>
#include <random>
#include <regex>
#include <thread>

#include "analysis/diagnosis.h"
#include "base/janitor.h"
#include "base/text.h"
#include "format/call_reader.h"
#include "tests/unit/expect_error.h"
#include "tests/unit/written_rank.h"

namespace mpirr::recording::full_journal_test {

using Rank = WrittenRank;
using Stage = JournalWriter::Stage;
using testing::HasSubstr;

constexpr uint64_t kKiB = 1 << 10;

// Each call's tag and payload follow from its number.
struct Sender {
  explicit Sender(uint64_t limit) { writer.create_file(path, limit); }

  static std::string payload_of(uint64_t number, size_t most) {
    return std::string(1 + number * 7919 % most, static_cast<char>(number));
  }

  void send(size_t most_payload = 3000) {
    const CallStamp stamp{.number = ++calls};
    CallEncoder call;
    writer.note_unfinished(thread, stamp, call.head(Rank::send(1, static_cast<int>(calls % 5))).bytes());
    writer.append_call(thread, stamp, call.outcome({}).bytes(), text_bytes(payload_of(calls, most_payload)));
  }

  TemporaryDirectory directory;
  std::string path = directory.path() / "journal";
  JournalWriter writer{0};
  JournalThread thread;
  uint64_t calls = 0;
};

// Returns how many calls have their data.
uint64_t expect_data_then_none(const JournalReader& journal, size_t most_payload = 3000) {
  const JournalData data(journal);
  uint64_t whole = 0;
  std::unique_ptr<std::string> copy;
  for (RecordCursor cursor(journal); const JournalRecord* record = cursor.next();) {
    const std::optional<Bytes> payload = record->kind == RecordKind::kCall ? data.read(*record, copy) : std::nullopt;
    if (payload && (record->stamp.number != ++whole || as_text(*payload) != Sender::payload_of(whole, most_payload))) {
      ADD_FAILURE() << "call " << record->stamp.number << " has the wrong data";
      break;
    }
  }
  return whole;
}

// Returns the number of the last.
uint64_t expect_every_call_accounted_for(const JournalReader& journal) {
  uint64_t number = 0;
  CallReader calls(journal, Extent::kLastCalls);
  for (bool is_past_gap = false; const CallRecord* call = calls.next();) {
    if (calls.is_past_gap() && !std::exchange(is_past_gap, true))
      number += calls.last_calls().value_or(LastCalls()).missing;
    if (call->number != ++number || call->send != Envelope{1, static_cast<int>(number % 5), 8}) {
      ADD_FAILURE() << "call " << call->number << " stands in the place of " << number;
      break;
    }
  }
  return number;
}

TEST(FullJournal, GivesUpItsDataStepByStepAndThenItsOrder) {
  for (const auto& [limit, most_payload] : {std::pair(100 * kKiB, 300), {1024 * kKiB, 3000}, {2000 * kKiB, 400'000}}) {
    Sender rank(limit);
    const auto send_some = [&, most = most_payload, limit = limit](uint64_t count) {
      while (count-- > 0) rank.send(rank.writer.keeps_data() ? most : 1);
      EXPECT_LE(directory_size(rank.directory.path()), limit);
    };
    while (rank.writer.stage() == Stage::kAll) send_some(1);
    EXPECT_THAT(JournalReader(rank.path).dataless_reason(), HasSubstr("--max-size"));
    EXPECT_GT(JournalReader(rank.path).header().data_end, (limit - 80 * kKiB) / 2);

    std::set<uint64_t> wholes;
    for (; rank.writer.stage() == Stage::kOrder; send_some(limit / 200)) {
      const JournalReader journal(rank.path);
      const uint64_t whole = expect_data_then_none(journal, most_payload);
      EXPECT_EQ(journal.dataless_from(), whole + 1);
      EXPECT_FALSE(journal.incomplete());
      wholes.insert(whole);
    }
    EXPECT_GT(wholes.size(), 4U);

    send_some(20'000);
    ASSERT_TRUE(seal_journal(rank.path));
    const JournalReader journal(rank.path);
    journal.verify();
    EXPECT_THAT(journal.incomplete().value_or(Incompleteness()).reason, HasSubstr("--max-size"));
    EXPECT_GT(directory_size(rank.directory.path()), limit - 4 * kKiB);
    EXPECT_EQ(expect_every_call_accounted_for(journal), rank.calls);
  }
}

TEST(FullJournal, InputsAndStoredFilesTakeThePlaceOfData) {
  Sender rank(1024 * kKiB);
  while (rank.writer.keeps_data()) rank.send();
  const std::string input(200 * kKiB, 'i');
  rank.writer.append_input(rank.thread, text_bytes("input"), text_bytes(input));
  EXPECT_FALSE(rank.writer.charge_data(1));
  EXPECT_FALSE(rank.writer.charge(700 * kKiB));
  EXPECT_TRUE(rank.writer.charge(300 * kKiB));
  EXPECT_LE(directory_size(rank.directory.path()), 724 * kKiB);
  rank.writer.append_input(rank.thread, text_bytes("input"), text_bytes(std::string(2048 * kKiB, 'x')));
  ASSERT_TRUE(seal_journal(rank.path));

  const JournalReader journal(rank.path);
  EXPECT_GT(expect_data_then_none(journal), 100U);  // None was given up for what could never fit.
  RecordCursor cursor(journal);
  const JournalRecord* record = cursor.next();
  while (record->kind != RecordKind::kInput) record = cursor.next();
  EXPECT_TRUE(as_text(JournalData(journal).read(record->payload)) == input);
  EXPECT_TRUE(journal.incomplete());
}

TEST(FullJournal, OneOfTheOrderEngineIsOneFile) {
  const TemporaryDirectory directory;
  JournalWriter writer(0);
  JournalThread thread;
  writer.keep_no_data();
  writer.create_file(directory.path() / "journal");
  writer.append_call(thread, {.number = 1}, text_bytes("call"), text_bytes("payload"));
  ASSERT_TRUE(seal_journal(directory.path() / "journal"));
  EXPECT_EQ(std::distance(fs::directory_iterator(directory.path()), {}), 1);
  const JournalReader journal(directory.path() / "journal");
  journal.verify();
  EXPECT_EQ(journal.dataless_from(), 1U);
  EXPECT_EQ(expect_data_then_none(journal), 0U);
  EXPECT_FALSE(writer.has_given_up());
}

TEST(FullJournal, StaysBelowTheLimitThatWouldRaiseASignal) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{600 * kKiB + 1, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  Sender rank(JournalWriter::kNoLimit);
  while (rank.calls < 200'000) rank.send(rank.writer.keeps_data() ? 3000 : 1);
  setrlimit(RLIMIT_FSIZE, &before);
  const JournalReader journal(rank.path);
  EXPECT_THAT(journal.incomplete().value_or(Incompleteness()).reason, HasSubstr("ulimit -f"));
  EXPECT_GT(expect_data_then_none(journal), 350U);  // The limit is for each file, so none had to go.
  EXPECT_EQ(expect_every_call_accounted_for(journal), rank.calls);
}

TEST(FullJournal, AReaderOutlivesTheDataThatItWasToRead) {
  Sender rank(1024 * kKiB);
  while (rank.calls < 300) rank.send();
  const JournalReader journal(rank.path);
  const JournalData data(journal);
  while (!rank.writer.incomplete()) rank.send(1);
  RecordCursor cursor(journal);
  const JournalRecord* record = cursor.next();
  while (record->stamp.number < 200) record = cursor.next();
  std::unique_ptr<std::string> copy;
  EXPECT_FALSE(data.read(*record, copy));
}

TEST(FullJournal, IsWholeAtEveryInstantAndAfterAKill) {
  std::mt19937 random(1);
  for (uint64_t round = 0; round < 30; ++round) {
    Sender rank(200 * kKiB);
    const pid_t child = fork();
    while (child == 0) rank.send(100);  // NOLINT(bugprone-infinite-loop): it is killed.
    const auto check = [&] {
      try {
        const JournalReader journal(rank.path);
        expect_data_then_none(journal, 100);
        return expect_every_call_accounted_for(journal);
      } catch (const Error& error) {
        ADD_FAILURE() << error.what();
        return UINT64_MAX;
      }
    };
    const uint64_t enough = random() % (round % 2 == 0 ? 20'000 : 300'000);
    while (check() < enough && !HasFailure()) continue;
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    ASSERT_TRUE(seal_journal(rank.path));
    ASSERT_GE(check() + 1, enough);
  }
}

TEST(FullJournal, DamageToItsLastCallsIsFound) {
  Sender rank(1);
  while (rank.calls < 1000) rank.send();
  ASSERT_TRUE(seal_journal(rank.path));
  const uint64_t tail = JournalReader(rank.path).header().tail_offset;
  std::fstream(rank.path, std::ios::in | std::ios::out).seekp(static_cast<std::streamoff>(tail + 50)).put('\xee');
  EXPECT_THAT([&] { JournalReader(rank.path).verify(); }, fails_with("last calls do not match their checksum"));
}

TEST(FullJournal, OneThatIsThenAbandonedShowsNoLastCalls) {
  Sender rank(1);
  while (rank.calls < 10) rank.send();
  rank.writer.note_unfinished(rank.thread, {.number = 11}, text_bytes("call"));
  rank.writer.mark_incomplete("of an exception");
  EXPECT_EQ(rank.writer.stage(), Stage::kNothing);
  EXPECT_FALSE(JournalReader(rank.path).last_calls());
  EXPECT_TRUE(JournalReader(rank.path).unfinished_calls(Extent::kLastCalls).empty());
}

TEST(FullJournal, KeepsTheModulesThatItsLastCallsAreFrom) {
  Sender rank(1);
  const auto path_of = [](uint32_t number) { return fmt::format("/{:x<100}", number); };
  for (uint32_t number = 1; number <= 300; ++number) rank.writer.append(Module{.path = path_of(number)});
  for (const uint32_t module : {7, 150}) {
    while (++rank.calls % 1000 != 0) {
      rank.writer.append_call(rank.thread, {rank.calls, {module, 1}},
                              CallEncoder().head(Rank::send(1)).outcome({}).bytes());
    }
  }
  const std::vector<Module> modules = JournalReader(rank.path).modules();
  for (const uint32_t number : {7, 150, 300}) EXPECT_EQ(modules.at(number - 1).path, path_of(number));
}

// A job of three ranks that does all sorts of things, leaves some of them open, and then hangs.
class RandomJob {
 public:
  struct Habits {
    bool has_many_tags = false;
    bool churns_communicators = false;
    bool leaks_sends = false;
    bool leaks_receives = false;
  };

  RandomJob(uint32_t seed, const Habits& habits, const std::array<uint64_t, 3>& limits)
      : random_(seed), habits_(habits) {
    for (int rank = 0; rank < kSize; ++rank) {
      ranks_.emplace_back(directory_.path(), rank, kSize).size_limit = limits.at(rank);
      ranks_.back().init();
    }
    for (int steps = 2000 + below(2000); step_ < steps; ++step_) take_step(steps - step_);
    for (int rank = 0; rank < kSize; ++rank) hang(rank);
  }

  [[nodiscard]] analysis::Diagnosis diagnosis() const {
    return analysis::diagnose(Recording(directory_.path()), "rec");
  }

 private:
  static constexpr int kSize = 3;

  struct Pending {
    int rank;
    Completion completion;
  };
  struct PersistentPair {
    int from, to;
    RequestId send, receive;
    Envelope matched;
  };

  int below(size_t end) { return static_cast<int>(random_() % end); }
  CommunicatorId some_communicator() { return communicators_[below(communicators_.size())]; }
  Rank& at(int rank) {
    ranks_[rank].site.offset = 1 + step_;
    return ranks_[rank];
  }
  RequestId post(int rank, const CallHead& head, CallForm form = CallForm::kNonblocking) {
    at(rank).call(Rank::in_form(form, head), {.new_request = ++requests_.at(rank)});
    return requests_.at(rank);
  }
  void start(int rank, RequestId request) {
    at(rank).call({.function = "MPI_Start", .kind = CallKind::kStart, .requests = {request}});
  }
  void complete(const Pending& pending) {
    at(pending.rank).call(Rank::wait_all({pending.completion.request}), {.completions = {pending.completion}});
  }

  void take_step(int steps_left) {
    const int from = below(kSize);
    const int to = (from + 1 + below(kSize - 1)) % kSize;
    const int tag = habits_.has_many_tags ? 100 + step_ : below(2);
    const CommunicatorId on = some_communicator();
    const CallHead send = Rank::send(to, tag, on);
    const CallHead receive = Rank::receive(below(4) == 0 ? kAnySource : from, tag, on);
    const Envelope matched{from, tag, 8};
    const bool is_rare = below(steps_left < 10 ? 2 : 150) == 0;
    switch (below(9)) {
      case 0:
        at(from).call(send);
        at(to).call(receive, {.matched = matched});
        return;
      case 1:
        pending_.push_back({to, {post(to, receive), matched}});
        pending_.push_back({from, {post(from, send)}});
        if (habits_.leaks_sends) pending_.pop_back();
        break;
      case 2:
        for (int rank = 0; rank < kSize; ++rank) at(rank).call(Rank::collective("MPI_Barrier", on));
        return;
      case 3:
        for (int rank = 0; rank < kSize; ++rank) {
          const RequestId request = post(rank, Rank::collective("MPI_Ibarrier", on));
          is_rare ? left_open_.at(rank).push_back(request) : pending_.push_back({rank, {request}});
        }
        break;
      case 4: return use_persistent_requests(from, to, is_rare);
      case 5:
        if (habits_.churns_communicators || is_rare) replace_communicator();
        return;
      case 6:
        if (is_rare) at(from).call(Rank::send(to, 50 + below(2), kWorld));
        if (habits_.leaks_receives) post(to, Rank::receive(from, 99));
        return;
      case 7:
        if (is_rare) left_open_.at(to).push_back(post(to, Rank::receive(from, 50 + below(3), kWorld)));
        return;
      default: complete({from, {.request = post(from, send), .cancelled = true}});
    }
    while (pending_.size() > 8) complete(*pending_.begin()), pending_.pop_front();
  }

  void use_persistent_requests(int from, int to, bool is_rare) {
    if (pairs_.empty() || is_rare) {
      pairs_.push_back({from,
                        to,
                        post(from, Rank::send(to, 7), CallForm::kPersistent),
                        post(to, Rank::receive(kAnySource, 7), CallForm::kPersistent),
                        {from, 7, 8}});
    }
    const auto pair = pairs_.begin() + below(pairs_.size());
    start(pair->to, pair->receive);
    start(pair->from, pair->send);
    complete({pair->from, {pair->send}});
    complete({pair->to, {pair->receive, pair->matched}});
    if (below(150) != 0) return;
    at(pair->from).call({.function = "MPI_Request_free", .kind = CallKind::kRequestFree, .requests = {pair->send}});
    pairs_.erase(pair);
  }

  void replace_communicator() {
    const CommunicatorId parent = below(10) == 0 ? some_communicator() : kWorld;
    communicators_.push_back(++last_communicator_);
    for (int rank = 0; rank < kSize; ++rank) {
      const Communicator made{.id = last_communicator_, .parent = parent, .rank = rank, .local = Members::all(kSize)};
      at(rank).call(Rank::collective("MPI_Comm_dup", parent), {.new_communicators = {made}});
    }
    if (communicators_.size() < 4) return;
    const auto freed = communicators_.begin() + 1 + below(3);
    for (int rank = 0; rank < kSize; ++rank) at(rank).call(Rank::collective("MPI_Comm_free", *freed));
    communicators_.erase(freed);
  }

  void hang(int rank) {
    const int peer = (rank + 1 + below(kSize - 1)) % kSize;
    const CommunicatorId on = below(2) == 0 ? kWorld : communicators_.back();
    switch (below(6)) {
      case 0: return at(rank).hang_in(Rank::receive(peer, below(2) * 50, on));
      case 1: return at(rank).hang_in(Rank::send(peer, 60, on));
      case 2: return at(rank).hang_in(Rank::collective("MPI_Barrier", on));
      case 3: return at(rank).hang_in(Rank::collective("MPI_Allreduce", on));
      case 4: return at(rank).hang_in(Rank::wait_all(left_open_.at(rank)));
      default:
        for (int i = 0; i < 3000; ++i) {
          at(rank).poll(Rank::in_form(CallForm::kPoll, Rank::receive(peer, 0, on)));
          at(rank).compute(1'000'000);
        }
        at(rank).time_out(0);
    }
  }

  TemporaryDirectory directory_;
  std::mt19937 random_;
  Habits habits_;
  std::deque<Rank> ranks_;
  int step_ = 0;
  std::array<RequestId, kSize> requests_{};
  std::array<std::vector<RequestId>, kSize> left_open_;
  std::deque<Pending> pending_;
  std::vector<PersistentPair> pairs_;
  std::vector<CommunicatorId> communicators_{kWorld};
  CommunicatorId last_communicator_ = kSelf;
};

// Leads need the calls of the gap.
std::string findings(const analysis::Diagnosis& diagnosis) {
  std::string text = analysis::diagnosis_text(diagnosis);
  if (const size_t leads = text.find("\nLeads:"); leads != std::string::npos)
    text.erase(leads, text.find("\n\n", leads) + 1 - leads);
  return text.substr(0, std::min({text.find("\nNot known:"), text.find("\nLook at"), text.find("\nTo look at")}));
}

// Returns how many diagnoses had all the counts that they needed.
int compare_with_whole_journals(const RandomJob::Habits& habits, uint32_t seeds) {
  constexpr uint64_t kNone = JournalWriter::kNoLimit;
  int exact = 0;
  for (uint32_t seed = 0; seed < seeds; ++seed) {
    const analysis::Diagnosis whole = RandomJob(seed, habits, {kNone, kNone, kNone}).diagnosis();
    const analysis::Diagnosis full =
        RandomJob(seed, habits, {1, 86 * kKiB, seed % 2 == 0 ? 94 * kKiB : kNone}).diagnosis();
    const std::string unknown = join(full.unknown, "\n");
    EXPECT_THAT(unknown, HasSubstr("--max-size")) << seed;
    if (!contains(unknown, "no room for all counts")) {
      ++exact;
      EXPECT_EQ(findings(full), findings(whole)) << seed;
      continue;
    }
    EXPECT_TRUE(full.cause == whole.cause || full.cause == analysis::Cause::kTimeout) << seed;
    const auto lines_of = [](const analysis::Diagnosis& diagnosis) {
      std::set<std::string> lines;
      for (const auto& state : diagnosis.states) lines.insert(state.text);
      for (const auto& left : diagnosis.unreceived)
        lines.insert(fmt::format("{} {} {} {}", left.sender, left.receiver, left.tag, left.count));
      return lines;
    };
    EXPECT_THAT(lines_of(full), testing::IsSubsetOf(lines_of(whole))) << seed;
  }
  return exact;
}

constexpr uint32_t kSeeds = 12;

TEST(WhyAfterAGap, SaysWhatAWholeJournalWould) { EXPECT_EQ(compare_with_whole_journals({}, kSeeds), kSeeds); }

TEST(WhyAfterAGap, CopesWithCommunicatorsThatComeAndGo) {
  EXPECT_EQ(compare_with_whole_journals({.churns_communicators = true}, kSeeds), kSeeds);
}

TEST(WhyAfterAGap, CopesWithSendsThatAreNeverWaitedFor) {
  EXPECT_EQ(compare_with_whole_journals({.leaks_sends = true}, kSeeds), kSeeds);
}

TEST(WhyAfterAGap, CopesWithATagForEachStep) {
  EXPECT_GT(compare_with_whole_journals({.has_many_tags = true}, kSeeds), 0);
}

TEST(WhyAfterAGap, ClaimsNothingOnceTheCountsAreLost) {
  EXPECT_LT(compare_with_whole_journals({.leaks_receives = true}, kSeeds), kSeeds);
}

}  // namespace mpirr::recording::full_journal_test
