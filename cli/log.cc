#include "analysis/message_data.h"
#include "analysis/mpi_errors.h"
#include "analysis/rank_journal.h"
#include "analysis/signatures.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/json_output.h"
#include "cli/recording_options.h"
#include "format/call_reader.h"
#include "recording/transcript.h"
#include "recording/way_to_data.h"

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

Json call_json(const format::CallRecord& call, const std::string& text, const symbols::SourceLocation& location) {
  Json json = {{"number", call.number},
               {"function", call.function},
               {"call", text},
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
std::string describe_outcome(const format::CallRecord& call, analysis::RankJournal& journal) {
  const auto message = [](const format::Envelope& matched) {
    return fmt::format("source={}, tag={}, bytes={}", matched.peer, matched.tag, matched.bytes);
  };
  std::vector<std::string> results;
  if (!call.finished) results.emplace_back("never returned");
  if (call.error != 0) results.push_back(analysis::name_error(journal, call.error));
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
    results.push_back(fmt::format("comm={}, rank {} of {}", journal.label(made), made.rank, made.local.size()));
  }
  return results.empty() ? "" : " -> " + join(results, "; ");
}

struct Listing {
  const recording::Recording* recording = nullptr;
  bool names_ranks = false;
  bool has_callers = false;
  bool has_data = false;
  uint64_t only_call = 0;
  std::optional<JsonList> json;
  symbols::SourceResolver resolver;
};

std::vector<analysis::MessageData> data_of_call(const Listing& listing, const recording::RecordedRank& rank) {
  std::vector<analysis::MessageData> all =
      analysis::read_sent_data(*listing.recording, rank.start.rank, listing.only_call);
  std::ranges::move(analysis::read_received_data(rank, listing.only_call), std::back_inserter(all));
  if (!all.empty()) return all;
  if (const auto from = recording::dataless_from(rank); from && *from <= listing.only_call) {
    const recording::FullRerun rerun = recording::full_rerun(rank.start, rank.job_name, {rank.start.rank});
    throw Error("the journal has no data for call {} of rank {}; get what it received with: {}", listing.only_call,
                rank.start.rank, rerun.command);
  }
  throw Error(
      "no data is kept with call {} of rank {}; data is in the journal of the rank that received it, with the call "
      "that completed the receive",
      listing.only_call, rank.start.rank);
}

void print_data(const analysis::MessageData& data) {
  constexpr size_t kValuesPerLine = 8;
  fmt::print("{}: {} bytes{}", data.heading, data.bytes.size(),
             data.signature.empty() ? "" : " of " + analysis::describe_signature(data.signature));
  const size_t per_line =
      data.signature.size() > 1 && data.signature.size() <= 2 * kValuesPerLine ? data.signature.size() : kValuesPerLine;
  analysis::ValueReader values(data.signature, data.bytes);
  for (size_t i = 0; !values.next().empty(); ++i)
    fmt::print("{} {}", i % per_line == 0 ? fmt::format("\n{:>8}:", i) : "", values.text());
  fmt::print("\n");
}

// Values are strings, since JSON has no NaN.
Json data_json(const analysis::MessageData& data) {
  Json json = {{"what", data.heading},
               {"bytes", data.bytes.size()},
               {"type", data.signature.empty() ? Json() : Json(analysis::describe_signature(data.signature))},
               {"values", Json::array()}};
  for (analysis::ValueReader values(data.signature, data.bytes); !values.next().empty();)
    json["values"].push_back(values.text());
  return json;
}

void print_calls(const recording::RecordedRank& rank, Listing& listing) {
  analysis::RankJournal journal(rank, listing.resolver);
  format::CallReader calls(journal.reader(), format::Extent::kLastCalls);
  const uint64_t missing = calls.last_calls() ? calls.last_calls()->missing : 0;
  const std::string whose = listing.names_ranks ? fmt::format("[{}] ", rank.start.rank) : "";
  for (bool has_shown_gap = missing == 0; const format::CallRecord* call = calls.next();) {
    if (listing.only_call != 0 && call->number != listing.only_call) continue;
    const symbols::SourceLocation& location = journal.locate(call->site);
    const bool follows_gap = calls.is_past_gap() && !std::exchange(has_shown_gap, true) && listing.only_call == 0;
    const auto data = listing.has_data ? data_of_call(listing, rank) : std::vector<analysis::MessageData>();
    if (listing.json) {
      Json json = call_json(*call, journal.describe(*call, calls), location);
      if (listing.names_ranks) json["rank"] = rank.start.rank;
      if (listing.has_callers) json["callers"] = callers_json(&location);
      if (follows_gap) json["missing_before"] = missing;
      for (const analysis::MessageData& one : data) json["data"].push_back(data_json(one));
      listing.json->add(json);
    } else {
      if (follows_gap) fmt::print("{}   ... {} calls are missing\n", whose, missing);
      fmt::print("{}{:>6} {:>11.6f}  {:<18} {}{}{}\n", whose, call->number, in_seconds(call->start_ns),
                 location.describe(), call->thread == 0 ? "" : fmt::format("[thread {}] ", call->thread),
                 journal.describe(*call, calls), describe_outcome(*call, journal));
      for (const auto* caller = listing.has_callers ? location.caller : nullptr; caller != nullptr;
           caller = caller->caller) {
        fmt::print("{}{:20}  from {}\n", whose, "", caller->describe_with_function());
      }
      std::ranges::for_each(data, print_data);
    }
    if (listing.only_call != 0) return;
  }
  if (listing.only_call != 0) {
    throw Error("rank {} has no record of call {}: its last is {}, and a loop of polls has one for all",
                rank.start.rank, listing.only_call, journal.reader().header().last_call);
  }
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
  const auto choose_ranks = rank_or_list_option(options);
  const bool& callers = options.flag("--callers", "Show the functions that each call came through");
  const auto& call = options.value("--call", "N", "Show only this call");
  const bool& data = options.flag("--data", "With --call: print its messages by their datatypes");
  const bool& pmi = options.flag("--pmi", "List its exchange with the launcher instead");
  const bool& as_json = options.flag("--json", "Print a JSON array");
  options.parse();

  const uint64_t number = call ? parse_integer<uint64_t>(*call).value_or(0) : 0;
  if (call && number == 0)
    throw Error("{} is no call; give --call a number from 1, as `mpirr log` lists them", shell_quote(*call));
  if (data && !call) throw Error("--data is for one call; add --call N");
  const recording::Recording recording = recording_option.open();
  const std::vector<int> ranks = choose_ranks(recording);
  if (pmi) {
    if (ranks.size() > 1 || call || callers)
      throw Error("--pmi lists the exchange of one rank; name one, and leave out --call and --callers");
    print_transcript(recording.rank(ranks[0]), as_json);
    return 0;
  }
  Listing listing{&recording, ranks.size() > 1, callers,
                  data,       number,           as_json ? std::optional(JsonList()) : std::nullopt};
  for (const int rank : ranks) print_calls(recording.rank(rank), listing);
  if (listing.json) listing.json->close();
  return 0;
}

const Registration kLog({run_log, 5, "log", "List a rank's MPI calls with their source lines, or its PMI exchange",
                         "  mpirr log -r 3 | tail\n"
                         "  mpirr log rec -r 0-3 --callers\n"
                         "  mpirr log rec -r 3 --call 120 --data\n"
                         "  mpirr log rec -r 0 --pmi"});

}  // namespace
}  // namespace mpirr::cli
