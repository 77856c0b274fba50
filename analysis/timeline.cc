#include "analysis/timeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "analysis/messages.h"
#include "analysis/rank_journal.h"
#include "analysis/time_axis.h"
#include "base/error.h"
#include "base/output_file.h"
#include "base/progress.h"
#include "base/rank_list.h"
#include "base/text.h"
#include "format/call_reader.h"

namespace mpirr::analysis {
namespace {

constexpr std::string_view kTraceOpening = R"({"displayTimeUnit":"ns","traceEvents":[)";

bool is_timeline(const fs::path& path) {
  std::array<char, kTraceOpening.size()> opening{};
  return read_some(open_for_reading(path).get(), opening) == kTraceOpening;
}

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted += '"';
}

// Written as it is made: a JSON library would want the whole of a large job in memory.
class TraceFile {
 public:
  explicit TraceFile(const fs::path& path) : file_(path, {"timeline", 0666, is_timeline}) {
    text_.append(kTraceOpening);
  }

  template <typename... Args>
  void event(char phase, int rank, uint32_t thread, uint64_t time_ns, fmt::format_string<Args...> fields,
             Args&&... args) {
    // Viewers want a thread's id to be unique among all processes, and take id 0 for the kernel's idle task.
    const uint64_t track = tracks_.try_emplace({rank, thread}, kFirstTrack + tracks_.size()).first->second;
    fmt::format_to(fmt::appender(text_), "{}\n{{\"ph\":\"{}\",\"pid\":{},\"tid\":{},\"ts\":{},{}}}",
                   std::exchange(separator_, ","), phase, rank + 1, track, microseconds(time_ns),
                   fmt::format(fields, std::forward<Args>(args)...));
    if (text_.size() >= kWriteSize) flush();
  }

  void close() {
    text_.append(std::string_view("\n]}\n"));
    flush();
    file_.commit();
  }

  static std::string microseconds(uint64_t ns) { return fmt::format("{}.{:03}", ns / 1000, ns % 1000); }

 private:
  static constexpr uint64_t kFirstTrack = kMaxRanks + 1;
  static constexpr size_t kWriteSize = 1 << 16;

  void flush() {
    file_.write({text_.data(), text_.size()});
    text_.clear();
  }

  OutputFile file_;
  fmt::memory_buffer text_;
  const char* separator_ = "";
  std::map<std::pair<int, uint32_t>, uint64_t> tracks_;
};

// On a track of its own, since a call that never returned may have begun in it.
void write_gap(TraceFile& trace, int rank, const RankJournal& journal, const std::optional<format::LastCalls>& last,
               uint64_t start_ns) {
  constexpr uint32_t kTrack = UINT32_MAX;
  if (last && last->missing == 0) return;
  const uint64_t from_ns = journal.reader().header().last_ns;
  const uint64_t to_ns =
      last && !last->calls.empty() ? last->calls.front().stamp.start_ns : journal.end_ns().value_or(0);
  trace.event('M', rank, kTrack, 0, R"("name":"thread_name","args":{{"name":"not recorded"}})");
  trace.event('X', rank, kTrack, start_ns + from_ns,
              R"("dur":{},"cat":"gap","name":"{} calls are missing","args":{{"because":{}}})",
              TraceFile::microseconds(std::max(to_ns, from_ns + 1) - from_ns),
              last ? std::to_string(last->missing) : "all later", json_string(journal.reader().incomplete()->reason));
}

// A rank's part in a collective.
struct Part {
  uint64_t context;
  uint64_t position;
  uint64_t time_ns;
  int rank;
  uint32_t thread;

  auto operator<=>(const Part&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 sees a 0 in it.
  [[nodiscard]] bool meets(const Part* other) const {
    return other != nullptr && other->context == context && other->position == position;
  }
};

// An arrow goes through the members of each, in the order in which they came.
void tie_collectives(TraceFile& trace, SortedRecords<Part>& parts, uint64_t last_id) {
  parts.sort();
  bool is_first = true;
  for (SortedRecords<Part>::Cursor cursor(parts); cursor.get() != nullptr;) {
    const Part part = *cursor.get();
    cursor.advance();
    const bool is_last = !part.meets(cursor.get());
    if (!is_first || !is_last) {
      trace.event(is_first  ? 's'
                  : is_last ? 'f'
                            : 't',
                  part.rank, part.thread, part.time_ns, R"("cat":"collective","name":"collective","id":{},"bp":"e")",
                  is_first ? ++last_id : last_id);
    }
    is_first = is_last;
  }
}

uint64_t write_calls(TraceFile& trace, const recording::RecordedRank& rank, RankJournal& journal, uint64_t start_ns,
                     SortedRecords<Part>& parts, Progress& progress) {
  const int number = rank.start.rank;
  trace.event('M', number, 0, 0, R"("name":"process_name","args":{{"name":{}}})",
              json_string(fmt::format("rank {} on {}", number, rank.start.host)));
  std::set<uint32_t> threads;
  std::unordered_map<uint64_t, uint64_t> positions;
  uint64_t calls = 0;
  format::CallReader reader(journal.reader(), format::Extent::kLastCalls);
  while (const format::CallRecord* call = reader.next()) {
    if (threads.insert(call->thread).second) {
      trace.event('M', number, call->thread, 0, R"("name":"thread_name","args":{{"name":"thread {}"}})", call->thread);
    }
    const uint64_t end_ns = call->finished ? call->end_ns : journal.end_ns().value_or(call->end_ns);
    // An arrow needs a slice of some length to end in.
    const uint64_t length_ns = std::max(end_ns, call->start_ns + 1) - call->start_ns;
    trace.event('X', number, call->thread, start_ns + call->start_ns,
                R"("dur":{},"cat":"mpi","name":{},"args":{{"number":{},"call":{},"source":{}{}{}}})",
                TraceFile::microseconds(length_ns), json_string(call->function), call->number,
                json_string(journal.describe(*call, reader)), json_string(journal.locate(call->site).describe()),
                call->folded ? fmt::format(R"(,"repeats":{})", call->repeats) : "",
                call->finished ? "" : R"(,"finished":false)");
    const format::Communicator* communicator =
        call->kind == format::CallKind::kCollective ? reader.communicator(call->communicator) : nullptr;
    if (communicator != nullptr && !reader.is_past_gap()) {
      parts.add({communicator->identity, positions[communicator->identity]++, start_ns + call->start_ns, number,
                 call->thread});
    }
    calls += call->repeats;
    progress.advance(call->repeats);
  }
  if (journal.reader().incomplete()) write_gap(trace, number, journal, reader.last_calls(), start_ns);
  return calls;
}

uint64_t count_calls(const recording::Recording& recording, const std::vector<int>& ranks) {
  uint64_t calls = 0;
  for (const int number : ranks) {
    if (const auto path = recording.rank(number).journal_path())
      calls += format::JournalReader(*path).header().last_call;
  }
  return calls;
}

}  // namespace

TimelineTotals write_timeline(const recording::Recording& recording, const std::vector<int>& ranks,
                              const fs::path& output) {
  TraceFile trace(output);
  const uint64_t calls = count_calls(recording, ranks);
  std::optional<Progress> progress(std::in_place, "matching messages", calls);
  const MatchedMessages messages(recording, ranks, &*progress);
  const std::map<int, uint64_t> starts = starts_on_axis(recording, ranks, messages);

  progress.emplace("writing the timeline", calls + messages.size());
  symbols::SourceResolver resolver;
  TimelineTotals totals;
  SortedRecords<Part> parts;
  for (const auto& [number, start_ns] : starts) {
    const recording::RecordedRank rank = recording.rank(number);
    RankJournal journal(rank, resolver);
    totals.calls += write_calls(trace, rank, journal, start_ns, parts, *progress);
  }
  messages.for_each([&](const Message& message) {
    progress->advance(1);
    const auto& [sent, received] = std::tie(message.sent, message.received);
    if (sent.call == 0) return;
    const uint64_t id = ++totals.messages;
    trace.event('s', sent.rank, sent.thread, starts.at(sent.rank) + sent.time_ns,
                R"("cat":"message","name":"message","id":{})", id);
    trace.event('f', received.rank, received.thread, starts.at(received.rank) + received.time_ns,
                R"("cat":"message","name":"message","id":{},"bp":"e")", id);
  });
  tie_collectives(trace, parts, totals.messages);
  trace.close();
  return totals;
}

}  // namespace mpirr::analysis
