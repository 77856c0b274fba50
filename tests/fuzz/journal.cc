// The journal: its records, the calls in them, and what the analyses make of those.
#include <cstdio>
#include <memory>

#include "analysis/diagnosis.h"
#include "analysis/timeline.h"
#include "base/text.h"
#include "format/call_reader.h"
#include "tests/fuzz/target.h"
#include "tests/unit/written_rank.h"

namespace mpirr::fuzz {
namespace {

using namespace format;
using namespace recording;

// An input is a journal without the slots that are almost always unused.
constexpr size_t kKeptHeader = sizeof(JournalHeader) + 2 * sizeof(CallSlot);
constexpr size_t kSkippedSlots = kFirstRecordOffset - kKeptHeader;

constexpr std::string_view kPayload = "received";

fs::path job_directory() { return scratch_directory() / "job"; }
fs::path fuzzed_journal() { return job_directory() / "rank-0" / kJournalName; }

void write_history(WrittenRank& rank, int number) {
  const int peer = 1 - number;
  rank.journal().append(ProcessImage{.executable = "/a", .arguments = {"a"}, .environment = {"A=1"}, .cpus = {0}});
  rank.journal().append(Module{.path = "/a"});
  rank.journal().append(StoredFile{.id = 1, .path = "/b", .hash = "0f"});
  rank.init();
  rank.call(WrittenRank::collective("MPI_Comm_dup"),
            {.new_communicators = {{.id = 3, .parent = kWorld, .rank = number, .local = Members::all(2)}}});
  rank.call(WrittenRank::send(peer, 5, 3));
  rank.call(WrittenRank::receive(kAnySource, 5, 3), {.matched = Envelope{peer, 5, 8}});
  rank.call(WrittenRank::in_form(CallForm::kPersistent, WrittenRank::send(peer, 6)), {.new_request = 1});
  rank.call({.function = "MPI_Start", .kind = CallKind::kStart, .requests = {1}});
  rank.call(WrittenRank::in_form(CallForm::kNonblocking, WrittenRank::receive(peer, 6)), {.new_request = 2});
  rank.call(WrittenRank::wait_all({1, 2}), {.completions = {{1}, {2, Envelope{peer, 6, 8}}}});
  JournalThread poller(2);
  const CallHead poll = WrittenRank::in_form(CallForm::kPoll, WrittenRank::receive(peer, 7));
  for (uint64_t call = 20; call < 24; ++call) {
    rank.journal().append_poll(poller, {call}, CallEncoder().head(poll).outcome({.failed_poll = true}).bytes(), 1,
                               [] { return uint64_t{50'000}; });
  }
  rank.journal().append_input(poller, text_bytes("an input"), text_bytes(kPayload));
}

std::vector<CallHead> last_calls() {
  return {WrittenRank::receive(1, 9), WrittenRank::collective("MPI_Bcast", 3), WrittenRank::wait_all({1})};
}

void write_job(const CallHead& last) {
  fs::remove_all(job_directory());
  WrittenRank first(job_directory(), 0, 2);
  WrittenRank second(job_directory(), 1, 2);
  write_history(first, 0);
  write_history(second, 1);
  first.hang_in(last);
  second.hang_in(WrittenRank::collective("MPI_Barrier", 3));
}

// Nothing writes this format any more. Its checksums are zeros here, as blind/xxhash.h has them.
std::string journal_of_format_1() {
  std::string records;
  const auto add = [&](uint8_t kind, std::initializer_list<uint64_t> numbers, std::string_view head) {
    FieldEncoder prefix;
    prefix.number(kind).number(0).number(head.size()).number(0);
    for (const uint64_t number : numbers) prefix.number(number);
    records += std::string(sizeof(uint32_t), '\0') + prefix.string() += head;
  };
  const CallHead poll = WrittenRank::in_form(CallForm::kPoll, WrittenRank::receive(1));
  add(5, {0}, encode(ProcessImage{.executable = "/a", .environment = {"A=1"}}));
  add(1, {1, 0, 0, 10, 5}, as_text(CallEncoder().head(poll).outcome({.failed_poll = true}).bytes()));
  add(3, {}, "an input");
  add(4, {}, "");
  for (const uint64_t counter : {4UL, 1UL, 2UL << 40 | 6}) {
    records += as_text(bytes_of(checked_word(counter, kFirstRecordOffset + records.size())));
  }
  const JournalHeader header{.magic = kJournalMagic, .version = 1, .last_linked = kFirstRecordOffset};
  return std::string(as_text(bytes_of(header))) + std::string(kKeptHeader - sizeof header, '\0') + records;
}

std::vector<std::string> journals() {
  std::vector<std::string> seeds{journal_of_format_1()};
  for (const CallHead& last : last_calls()) {
    write_job(last);
    seeds.push_back(file_bytes(fuzzed_journal()).erase(kKeptHeader, kSkippedSlots));
  }
  return seeds;
}

void write_journal(std::string_view input) {
  fs::create_directories(fuzzed_journal().parent_path());
  std::string bytes(input);
  if (bytes.size() >= kKeptHeader) {
    // Otherwise every input that is longer or shorter than its seed would be refused at once.
    const uint64_t end = bytes.insert(kKeptHeader, kSkippedSlots, '\0').size();
    bytes.replace(offsetof(JournalHeader, end), sizeof end, as_text(bytes_of(end)));
    if (bytes[offsetof(JournalHeader, version)] != 1 && end >= kFirstRecordOffset + sizeof(SegmentHeader)) {
      const std::string segment = bytes.substr(kFirstRecordOffset) + std::string(sizeof end, '\0');
      const uint64_t commit =
          SegmentSum(kFirstRecordOffset).commit(text_bytes(segment).data(), end - kFirstRecordOffset);
      bytes.replace(kFirstRecordOffset, sizeof commit, as_text(bytes_of(commit)));
    }
  }
  replace_file(beside_journal(fuzzed_journal(), kInputsName), kPayload);
  replace_file(fuzzed_journal(), bytes);
}

void run_journal(std::string_view input) {
  write_journal(input);
  const JournalReader journal(fuzzed_journal());
  journal.verify();
  for (const Patch& patch : journal.patch_process([](ProcessImage& process) { process.environment.clear(); })) {
    require(patch.offset + patch.bytes.size() <= journal.header().end, "a patch lies inside the journal");
  }
  for (const uint32_t thread : {0, 2}) {
    RecordCursor cursor(journal, journal.find_call(thread), thread);
    for (int step = 0; step < 200 && cursor.next() != nullptr; ++step) continue;
  }
}

void run_calls(std::string_view input) {
  write_journal(input);
  const JournalReader journal(fuzzed_journal());
  std::ignore = journal.dataless_from();
  for (CallReader calls(journal, Extent::kWithSummary); const CallRecord* call = calls.next();) {
    require(describe(*call).starts_with(call->function), "a call is described by its name");
    operation_name(*call);
  }
}

// For the analyses an input is the two ranks' calls in turn, without the framing that mutations would mostly break.
constexpr char kCallSeparator = '\xfe';

std::vector<std::string> call_lists() {
  std::vector<std::string> seeds;
  for (const CallHead& last : last_calls()) {
    write_job(last);
    const JournalReader first(fuzzed_journal());
    const JournalReader second(job_directory() / "rank-1" / kJournalName);
    std::array<CallReader, 2> ranks{CallReader(first), CallReader(second)};
    std::string& seed = seeds.emplace_back();
    for (size_t turn = 0; const CallRecord* call = ranks.at(turn % 2).next(); ++turn) {
      (seed += as_text(CallEncoder().head(*call).outcome(*call).bytes())) += kCallSeparator;
    }
  }
  return seeds;
}

void analyse_job() {
  const Recording job(job_directory());
  require(!analysis::diagnosis_text(analysis::diagnose(job, "job")).empty(), "there is a diagnosis");
  analysis::write_timeline(job, job.ranks(), "/dev/null");
}

void run_analyses(std::string_view input) {
  std::vector<CallRecord> calls;
  for (const std::string_view bytes : split(input, kCallSeparator)) {
    FieldDecoder fields(text_bytes(bytes));
    decode(fields, static_cast<CallHead&>(calls.emplace_back()));
    decode(fields, static_cast<CallOutcome&>(calls.back()));
  }
  fs::remove_all(job_directory());
  std::array<WrittenRank, 2> ranks{WrittenRank(job_directory(), 0, 2), WrittenRank(job_directory(), 1, 2)};
  // A journal that is full from its start sums up its calls, to make room for more.
  if (input.size() % 2 == 1) ranks[0].size_limit = 1;
  for (size_t turn = 0; turn < calls.size(); ++turn) {
    if (turn + 2 == calls.size() && input.size() % 2 == 1) {
      for (int i = 0; i < 600; ++i) ranks[0].call({.function = "MPI_Wtime"});
    }
    WrittenRank& rank = ranks.at(turn % 2);
    turn + 2 < calls.size() ? rank.call(calls[turn], calls[turn]) : rank.enter(calls[turn]);
  }
  for (WrittenRank& rank : ranks) rank.time_out();
  analyse_job();
}

// An input is the entries of a tail's one half, after its flags.
void fill_journal(WrittenRank& rank, int number) {
  rank.size_limit = 1;
  write_history(rank, number);
  for (int tag = 0; tag < 400; ++tag) rank.call(WrittenRank::send(1 - number, tag % 4));
  rank.hang_in(WrittenRank::wait_all({1}));
}

std::vector<std::string> tails() {
  fs::remove_all(job_directory());
  WrittenRank rank(job_directory(), 0, 2);
  fill_journal(rank, 0);
  const LastCalls last = JournalReader(fuzzed_journal()).last_calls().value_or(LastCalls());
  const auto entries_of = [](TailEntryKind kind, const auto& records) {
    FieldEncoder entries;
    entries.number(0);
    for (const JournalRecord& record : records) {
      if (entries.bytes().size() > 1500) break;
      encode(entries.number(static_cast<uint8_t>(kind)),
             {record.thread, record.stamp, record.repeat.count, text_bytes(record.head)});
    }
    return entries.string();
  };
  return {entries_of(TailEntryKind::kSummary, last.summary), entries_of(TailEntryKind::kCall, last.calls)};
}

JournalHeader write_full_job() {
  fs::remove_all(job_directory());
  for (const int number : {0, 1}) {
    WrittenRank rank(job_directory(), number, 2);
    fill_journal(rank, number);
  }
  return JournalReader(fuzzed_journal()).header();
}

void run_tail(std::string_view input) {
  if (input.empty()) return;
  static const JournalHeader header = write_full_job();
  std::string tail(as_text(bytes_of(TailHalf{.summed_up = 1, .flags = static_cast<uint8_t>(input[0])})));
  const size_t used = tail.append(input.substr(1, header.tail_size / 4)).size();
  tail.resize(header.tail_size);
  tail.replace(0, sizeof(uint64_t),
               as_text(bytes_of(SegmentSum(header.tail_offset).commit(text_bytes(tail).data(), used))));
  replace_file(fuzzed_journal(), file_bytes(fuzzed_journal()).substr(0, header.tail_offset) + tail);
  analyse_job();
}

const Registration kTail({"tail", tails, run_tail});
const Registration kJournal({"journal", journals, run_journal});
const Registration kCalls({"calls", journals, run_calls});
const Registration kAnalyses({"analyses", call_lists, run_analyses});

}  // namespace
}  // namespace mpirr::fuzz
