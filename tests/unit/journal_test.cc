#include <fcntl.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <random>
#include <set>
#include <thread>

#include "base/files.h"
#include "base/janitor.h"
#include "format/edits.h"
#include "format/file_store.h"
#include "format/journal_encoding.h"
#include "format/journal_reader.h"
#include "format/journal_seal.h"
#include "format/journal_writer.h"
#include "format/layout.h"
#include "journal/reports.h"
#include "tests/unit/expect_error.h"

namespace mpirr::format {
namespace {

struct JournalFile {
  explicit JournalFile(uint64_t limit = JournalWriter::kNoLimit) { writer.create_file(path, limit); }

  void call(std::string_view head, std::string_view payload = {}) {
    writer.append_call(thread, {.number = ++calls}, text_bytes(head), text_bytes(payload));
  }

  // The last byte is the answer.
  void poll(std::string_view head, uint64_t site = 0) {
    writer.append_poll(thread, {++calls, {0, site}}, text_bytes(head), head.size() - 1, []() -> uint64_t { return 1; });
  }

  [[nodiscard]] uint64_t size() const { return JournalReader(path).header().end - kFirstRecordOffset; }

  TemporaryDirectory directory;
  std::string path = directory.path() / "journal";
  JournalWriter writer{0};
  JournalThread thread;
  uint64_t calls = 0;
};

void overwrite(const std::string& path, uint64_t offset, char byte) {
  std::fstream(path, std::ios::in | std::ios::out).seekp(static_cast<std::streamoff>(offset)).put(byte);
}

std::string payload_of_call(uint64_t number) { return std::string(number * 7919 % 40000, static_cast<char>(number)); }

// Some are too long for a slot.
std::string head_of_call(uint64_t number) { return std::string(1 + number * 37 % 600, static_cast<char>(number)); }

TEST(Journal, KeepsWhatWasWrittenBeforeItHadAFile) {
  const TemporaryDirectory directory;
  JournalWriter writer(0);
  JournalThread thread;
  writer.append(
      ProcessImage{.executable = "/bin/app", .arguments = {"app", ""}, .cpus = {3}, .stack_limit = UINT64_MAX});
  writer.append_input(thread, text_bytes("early"), text_bytes("bulk"));
  writer.create_file(directory.path() / "journal");
  writer.append_note("late");

  const JournalReader journal(directory.path() / "journal");
  const ProcessImage process = journal.process().value_or(ProcessImage());
  EXPECT_THAT(process.arguments, testing::ElementsAre("app", ""));
  EXPECT_EQ(process.stack_limit, UINT64_MAX);
  const JournalRecord input = *RecordCursor(journal, kFirstRecordOffset, 0).next();
  EXPECT_EQ(input.head, "early");
  EXPECT_EQ(as_text(JournalData(journal).read(input.payload)), "bulk");
  EXPECT_THAT(journal.notes(), testing::ElementsAre("late"));
}

RC_GTEST_PROP(Edits, TurnAnyHeadIntoAnyOther, (const std::vector<std::string>& pieces, uint64_t choices)) {
  std::array<std::string, 2> heads;
  for (const std::string& piece : pieces) {
    choices = std::rotr(choices, 2);
    if ((choices & 3) != 0) heads[0] += piece;
    if ((choices & 3) != 1) heads[1] += piece;
  }
  const std::string splices = describe_splices(heads[0], heads[1]);
  FieldDecoder in(text_bytes(splices));
  apply_splices(in, heads[0]);
  RC_ASSERT(heads[0] == heads[1] && in.left() == 0U);
}

RC_GTEST_PROP(Journal, KeepsHeadsThatChangeHereAndThere,
              (uint8_t size, const std::vector<std::pair<uint8_t, char>>& changes)) {
  JournalFile file;
  std::vector<std::string> heads{std::string(size + 1, 'x')};
  for (const auto& [place, byte] : changes) heads.emplace_back(heads.back())[place % (size + 1)] = byte;
  for (const std::string& head : heads) file.call(head);
  const JournalReader journal(file.path);
  RecordCursor cursor(journal);
  for (const std::string& head : heads) RC_ASSERT(cursor.next()->head == head);
}

// As a replay does: between two records come as many repetitions as the second says, each found by its request.
RC_GTEST_PROP(Journal, GivesEachPollItsAnswer, (const std::vector<uint8_t>& events)) {
  JournalFile file;
  std::vector<std::string> heads;
  for (const uint8_t event : events) {
    heads.push_back({event % 16 == 0 ? 'C' : static_cast<char>('a' + event % 3), event % 7 == 0 ? 'y' : 'n'});
    event % 16 == 0 ? file.call(heads.back()) : file.poll(heads.back(), event >> 7);
  }
  const JournalReader journal(file.path);
  std::multiset<std::string> owed;
  size_t done = 0;
  const auto repeat_until = [&](size_t end) {
    for (; done < end; ++done) {
      const auto found = owed.lower_bound(heads.at(done).substr(0, 1));
      RC_ASSERT(found != owed.end() && *found == heads[done]);
      owed.erase(found);
    }
  };
  for (RecordCursor cursor(journal); const JournalRecord* record = cursor.next();) {
    repeat_until(done + record->repeated_calls_before);
    RC_ASSERT(record->head == heads.at(done));
    ++done;
    RC_ASSERT(record->stamp.number == done);
    for (uint64_t count = 1; count < record->repeat.count; ++count) owed.insert(record->head);
  }
  repeat_until(heads.size());
  RC_ASSERT(owed.empty());
}

TEST(Journal, ALoopOfPollsTakesConstantSpaceInAnyOrder) {
  for (const uint64_t polls : {3, 10'000}) {
    JournalFile file;
    std::mt19937 random(1);
    const auto poll_on = [&] {
      for (int i = 0; i < 400'000; ++i) file.poll(fmt::format("request {:5} not yet", random() % polls));
      return file.size();
    };
    const uint64_t size = poll_on();
    EXPECT_EQ(poll_on(), size);
    EXPECT_LT(size, 300 * polls);
    EXPECT_EQ(JournalReader(file.path).header().finished_calls, 800'000U);
  }
}

TEST(Journal, AListThatLosesOneEntryAtATimeTakesLinearSpace) {
  for (const size_t length : {300, 3000}) {
    std::vector<std::string> entries;
    for (size_t i = 0; i < length; ++i) entries.push_back(fmt::format("{},", i));
    JournalFile file;
    std::vector<size_t> hashes;
    for (std::mt19937 random(1); !entries.empty(); entries.erase(entries.begin() + random() % entries.size())) {
      const std::string head = fmt::format("{}: {} took {}", entries.size(), fmt::join(entries, ""), random() % 100);
      hashes.push_back(std::hash<std::string>()(head));
      file.call(head);
    }
    EXPECT_LT(file.size(), 50 * length);
    const JournalReader journal(file.path);
    RecordCursor cursor(journal);
    for (const size_t hash : hashes) ASSERT_EQ(std::hash<std::string>()(cursor.next()->head), hash);
  }
}

TEST(Journal, FindsACallWithoutTheSegmentsBeforeIt) {
  JournalFile file;
  const auto head_of = [](uint64_t number) {
    return std::string(number == 20'000 ? 20 << 20 : 0, 'x') + fmt::format("call {:9}", number * number);
  };
  while (file.calls < 60'000) file.call(head_of(file.calls + 1), std::to_string(file.calls + 1));
  overwrite(file.path, kFirstRecordOffset + 100, '?');
  const JournalReader journal(file.path);
  EXPECT_THAT([&] { RecordCursor(journal).next(); }, fails_with("offset 65536: the journal is damaged"));
  const JournalData data(journal);
  for (const uint64_t number : {19'999, 20'000, 20'001, 60'000}) {
    RecordCursor cursor(journal, journal.find_call(number));
    const JournalRecord* record = cursor.next();
    while (record->stamp.number < number) record = cursor.next();
    EXPECT_TRUE(record->head == head_of(number));
    EXPECT_EQ(as_text(data.read(record->payload)), std::to_string(number));
  }
}

TEST(Journal, DamageInAnySegmentIsFoundAndPlaced) {
  JournalFile file;
  while (file.size() < 2 * kSegmentSize) {
    for (int i = 0; i < 1000; ++i) file.call(fmt::format("call {:19}", file.calls * kGoldenRatio >> 1));
  }
  ASSERT_TRUE(seal_journal(file.path));
  const std::string bytes = read_file(file.path, UINT64_MAX);
  const uint64_t second = kFirstRecordOffset + kSegmentSize;
  for (const uint64_t within : {0UL, 4UL, 8UL, 16UL, 24UL, 32UL, 40UL, 48UL, 5000UL, kSegmentSize - 1}) {
    overwrite(file.path, second + within, static_cast<char>(bytes[second + within] ^ 1));
    EXPECT_THAT([&] { JournalReader(file.path).verify(); }, fails_with(fmt::format("offset {}:", second))) << within;
    overwrite(file.path, second + within, bytes[second + within]);
  }
}

TEST(Journal, NotesAnUnfinishedCallOfAnySize) {
  for (const std::string& head : {std::string("short"), std::string(100000, 'x')}) {
    JournalFile file;
    file.writer.note_unfinished(file.thread, {.number = 1}, text_bytes(head));
    const JournalReader during(file.path);
    ASSERT_EQ(during.unfinished_calls().size(), 1U);
    EXPECT_EQ(during.unfinished_calls()[0].head, head);
    file.call(head);
    EXPECT_TRUE(JournalReader(file.path).unfinished_calls().empty());
  }
}

TEST(Journal, SurvivesAKillAtAnyInstant) {
  for (uint64_t round = 1; round <= 20; ++round) {
    JournalFile file;
    Channel started = make_pipe();
    const pid_t child = fork();
    while (child == 0) {  // NOLINT(bugprone-infinite-loop): it is killed.
      file.writer.note_unfinished(file.thread, {.number = file.calls + 1}, text_bytes("call"));
      file.call("call", payload_of_call(file.calls + 1));
      if (file.calls == round * 5) write_all(started.write_end.get(), "!");
      if (file.calls == 2000) pause();
    }
    wait_readable(started.read_end.get(), std::chrono::minutes(1));
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);

    ASSERT_TRUE(seal_journal(file.path));
    const JournalReader journal(file.path);
    const JournalData data(journal);
    uint64_t calls = 0;
    for (RecordCursor cursor(journal); const JournalRecord* record = cursor.next();) {
      ASSERT_EQ(as_text(data.read(record->payload)), payload_of_call(++calls));
    }
    EXPECT_GE(calls, round * 5);
    for (const UnfinishedCall& call : journal.unfinished_calls()) EXPECT_EQ(call.stamp.number, calls + 1);
  }
}

// Every change that a rank makes in place: the header, its slot, and the counters of a repeat.
void live_through_a_journal(const std::string& path, size_t shift) {
  JournalWriter writer(0);
  JournalThread thread;
  writer.append_note(std::string(shift, ' '));
  writer.create_file(path);
  CallStamp stamp;
  while (++stamp.number < 20000)
    writer.append_poll(thread, stamp, text_bytes("poll"), 1, []() -> uint64_t { return 1; });
  for (; stamp.number < 22000; ++stamp.number) {
    const std::string head = head_of_call(stamp.number);
    writer.note_unfinished(thread, stamp, text_bytes(head));
    if (stamp.number % 7 == 0) writer.append_note("note");
    writer.append_call(thread, stamp, text_bytes(head));
  }
  seal_journal(path);
}

TEST(Journal, IsWholeAtEveryInstantOfBeingWritten) {
  for (size_t shift = 0; shift < 64; ++shift) {  // Moves the counters through a cache line.
    const TemporaryDirectory directory;
    const std::string path = directory.path() / "journal";
    const std::jthread rank(live_through_a_journal, path, shift);
    for (bool sealed = false; !sealed;) {
      if (!journal_has_begun(path)) continue;
      const JournalReader journal(path);
      for (const UnfinishedCall& call : journal.unfinished_calls()) {
        ASSERT_EQ(call.head, head_of_call(call.stamp.number));
        ASSERT_EQ(call.stamp.number, journal.header().finished_calls + 1);
      }
      journal.verify();
      sealed = journal.sealed();
    }
  }
}

TEST(Journal, EveryChangedByteOfASealedOneIsFound) {
  JournalFile file;
  file.writer.append(Module{.path = "/bin/app"});
  file.call("call", "payload");
  file.writer.append_input(file.thread, text_bytes("input"), text_bytes("bulk"));
  for (int i = 0; i < 5; ++i) file.poll("poll");
  file.writer.note_unfinished(file.thread, {.number = 7}, text_bytes("last"));
  ASSERT_TRUE(seal_journal(file.path));
  for (const std::string& path :
       {file.path, beside_journal(file.path, kDataName), beside_journal(file.path, kInputsName)}) {
    const std::string bytes = read_file(path, UINT64_MAX);
    for (uint64_t offset = 0; offset < bytes.size(); ++offset) {
      if (offset == sizeof(JournalHeader) + 2 * sizeof(CallSlot)) offset = kFirstRecordOffset - 2;  // Unused slots.
      overwrite(path, offset, static_cast<char>(bytes[offset] ^ 1));
      EXPECT_THAT([&] { JournalReader(file.path).verify(); }, fails_with(path + ", offset ")) << offset;
      overwrite(path, offset, bytes[offset]);
    }
  }
  JournalReader(file.path).verify();
}

TEST(Journal, ACutOrLengthenedOneIsToldFromAKilledRanks) {
  JournalFile file;
  file.call("call");
  EXPECT_FALSE(JournalReader(file.path).sealed());
  ASSERT_TRUE(seal_journal(file.path));
  const uint64_t size = fs::file_size(file.path);
  const auto opening_at = [&](uint64_t new_size) {
    fs::resize_file(file.path, new_size);
    return [&] { const JournalReader journal(file.path); };
  };
  EXPECT_THAT(opening_at(size + 1), fails_with("bytes were added"));
  EXPECT_THAT(opening_at(size - 1), fails_with("the file ends here"));
  EXPECT_THAT(opening_at(100), fails_with("ends inside its header"));
  EXPECT_FALSE(seal_journal(file.path + "-absent"));
}

TEST(FileStore, RanksShareOneCopy) {
  const TemporaryDirectory job;
  const Fd input = memory_file("input");
  const std::string hash = hash_file(input.get(), 5);
  std::vector<std::string> copies;
  for (const char* rank : {"rank-0", "rank-1"}) {
    fs::create_directory(job.path() / rank);
    FileStore(job.path() / rank).add(hash, input.get(), 5);
    copies.push_back(stored_file_path(job.path() / rank, hash));
  }
  fs::remove_all(job.path() / kJobStoreDirectoryName);
  EXPECT_TRUE(fs::equivalent(copies[0], copies[1]));
  EXPECT_TRUE(file_matches(copies[1], 5, hash));
}

TEST(FileStore, RefusesAFileThatChangesWhileItIsCopied) {
  const TemporaryDirectory job;
  fs::create_directory(job.path() / "rank-0");
  FileStore store(job.path() / "rank-0");
  const std::string hash = hash_file(memory_file("before").get(), 6);
  EXPECT_THAT([&] { store.add(hash, memory_file("after!").get(), 6); }, fails_with("changed while it was copied"));
  EXPECT_TRUE(fs::is_empty(job.path() / "rank-0" / kRankFilesDirectoryName));
}

TEST(ReplayReports, FollowEachOtherAndCannotSteerATerminal) {
  const journal::Report warning{.text = "\033[2J"};
  const journal::Report stop{
      .reason = journal::StopReason::kDivergence, .text = "why", .call = 3, .function = "MPI_Send"};
  const auto reports = journal::decode_reports(encode(warning) + encode(stop));
  ASSERT_EQ(reports.size(), 2U);
  EXPECT_EQ(describe(reports[0], ""), "warning before the first MPI call: \\x1b[2J");
  EXPECT_EQ(describe(reports[1], "a.c:9"), "divergence at call 3 (MPI_Send, a.c:9): why");
}

}  // namespace
}  // namespace mpirr::format
