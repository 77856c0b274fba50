#include "analysis/rank_journal.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/json_output.h"
#include "cli/recording_options.h"
#include "format/call_reader.h"
#include "recording/transcript.h"

namespace mpirr::cli {
namespace {

// A JSON array with one element to a line, printed as it grows, since a rank may have made millions of calls.
class JsonList {
 public:
  void add(const Json& element) {
    fmt::print("{}\n{}", std::exchange(is_empty_, false) ? '[' : ',', json_text(element));
  }
  void close() const { fmt::print("{}]\n", is_empty_ ? '[' : '\n'); }

 private:
  bool is_empty_ = true;
};

double in_seconds(int64_t ns) { return static_cast<double>(ns) / 1e9; }

Json peer_json(int peer) {
  switch (peer) {
    case format::kAnySource: return "any";
    case format::kProcNull: return "MPI_PROC_NULL";
    case format::kIsRoot: return "MPI_ROOT";
    default: return peer;
  }
}

Json envelope_json(const format::Envelope& envelope) {
  return {{"peer", peer_json(envelope.peer)},
          {"tag", envelope.tag == format::kAnyTag ? Json("any") : Json(envelope.tag)},
          {"bytes", envelope.bytes}};
}

Json call_json(const format::CallRecord& call, const symbols::SourceLocation& location) {
  Json json = {{"number", call.number},
               {"function", call.function},
               {"call", format::describe(call)},
               {"thread", call.thread},
               {"start", in_seconds(call.start_ns)},
               {"end", call.finished ? Json(in_seconds(call.end_ns)) : Json()},
               {"finished", call.finished},
               {"location", location_json(&location)}};
  if (call.communicator != format::kNoCommunicator) json["communicator"] = call.communicator;
  if (call.send) json["send"] = envelope_json(*call.send);
  if (call.receive) json["receive"] = envelope_json(*call.receive);
  if (call.root) json["root"] = peer_json(*call.root);
  if (call.matched) json["matched"] = envelope_json(*call.matched);
  if (!call.requests.empty()) json["requests"] = call.requests;
  if (call.new_request != 0) json["new_request"] = call.new_request;
  for (const format::Completion& completion : call.completions) {
    Json& completed = json["completed"].emplace_back(Json{{"request", completion.request}});
    if (completion.matched) completed["matched"] = envelope_json(*completion.matched);
    if (completion.cancelled) completed["cancelled"] = true;
  }
  if (call.error != 0) json["error"] = call.error;
  if (call.folded) json["repeats"] = call.repeats;
  return json;
}

// " -> source=2, tag=7, bytes=8", or nothing.
std::string describe_outcome(const format::CallRecord& call) {
  const auto message = [](const format::Envelope& matched) {
    return fmt::format("source={}, tag={}, bytes={}", matched.peer, matched.tag, matched.bytes);
  };
  std::vector<std::string> results;
  if (!call.finished) results.emplace_back("never returned");
  if (call.error != 0) results.push_back(fmt::format("error {}", call.error));
  if (call.failed_poll) results.emplace_back("nothing");
  if (call.folded) results.push_back(fmt::format("{} times", call.repeats));
  if (call.matched) results.push_back(message(*call.matched));
  if (call.new_request != 0) results.push_back(fmt::format("request {}", call.new_request));
  for (const auto& [request, matched, cancelled] : call.completions) {
    if (matched) results.push_back(fmt::format("request {}: {}", request, message(*matched)));
    if (cancelled) results.push_back(fmt::format("request {}: cancelled", request));
  }
  for (const format::Communicator& made : call.new_communicators) {
    if (made.id == format::kSelf) continue;
    const std::string name = made.id == format::kWorld ? "world" : fmt::format("#{}", made.id);
    results.push_back(fmt::format("comm={}, rank {} of {}", name, made.rank, made.local.size()));
  }
  return results.empty() ? "" : " -> " + join(results, "; ");
}

void print_calls(const recording::RecordedRank& rank, bool as_json) {
  symbols::SourceResolver resolver;
  analysis::RankJournal journal(rank, resolver);
  JsonList list;
  format::CallReader calls(journal.reader(), format::Extent::kLastCalls);
  const uint64_t missing = calls.last_calls() ? calls.last_calls()->missing : 0;
  for (bool has_shown_gap = missing == 0; const format::CallRecord* call = calls.next();) {
    const symbols::SourceLocation& location = journal.locate(call->site);
    const bool follows_gap = calls.is_past_gap() && !std::exchange(has_shown_gap, true);
    if (as_json) {
      Json json = call_json(*call, location);
      if (follows_gap) json["missing_before"] = missing;
      list.add(json);
    } else {
      if (follows_gap) fmt::print("   ... {} calls are missing\n", missing);
      fmt::print("{:>6} {:>11.6f}  {:<18} {}{}{}\n", call->number, in_seconds(call->start_ns), location.describe(),
                 call->thread == 0 ? "" : fmt::format("[thread {}] ", call->thread), format::describe(*call),
                 describe_outcome(*call));
    }
  }
  if (as_json) list.close();

  std::fflush(stdout);
  const auto incomplete = journal.reader().incomplete();
  if (incomplete && !calls.last_calls()) {
    say("the journal lacks call {} and those after it, because {}", incomplete->from_call,
        printable(incomplete->reason));
  } else if (incomplete && missing > 0) {
    say("the journal lacks {} calls from call {} on, because {}; it has only the last ones after that", missing,
        incomplete->from_call, printable(incomplete->reason));
  }
  for (const std::string& problem : journal.source_problems()) say("some calls have no source line: {}", problem);
}

void print_transcript(const recording::RecordedRank& rank, bool as_json) {
  using From = recording::TranscriptEntry::From;
  if (rank.start.protocol != "pmi") {
    throw Error("rank {} has no PMI exchange, since {}; leave out --pmi for its MPI calls", rank.start.rank,
                rank.start.protocol == "pmix" ? "its launcher speaks PMIx" : "it ran without a PMI launcher");
  }
  JsonList list;
  for (const recording::TranscriptEntry& entry : recording::read_transcript(rank)) {
    const char* from = entry.is_request() ? "rank" : entry.from == From::Launcher ? "launcher" : "mpirr";
    const double time = in_seconds(entry.time_ns) - in_seconds(rank.start.time_ns);
    if (as_json) {
      list.add({{"time", time}, {"from", from}, {"message", entry.text()}});
    } else {
      fmt::print("{:>11.6f}  {:<8}  {}\n", time, from, printable(entry.text()));
    }
  }
  if (as_json) list.close();
}

int run_log(Options& options) {
  RecordingOption recording_option(options);
  const auto open_rank = rank_option(options, RankUse::kRead);
  const bool& pmi = options.flag("--pmi", "List its exchange with the launcher instead");
  const bool& as_json = options.flag("--json", "Print a JSON array");
  options.parse();

  const recording::Recording recording = recording_option.open();
  (pmi ? print_transcript : print_calls)(open_rank(recording), as_json);
  return 0;
}

const Registration kLog({run_log, 5, "log", "List one rank's MPI calls with their source lines, or its PMI exchange",
                         "  mpirr log -r 3 | tail\n"
                         "  mpirr log rec -r 0 --pmi"});

}  // namespace
}  // namespace mpirr::cli
