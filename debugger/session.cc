#include "debugger/session.h"

#include <algorithm>

#include "base/error.h"
#include "base/rank_list.h"
#include "base/text.h"
#include "debugger/sender.h"
#include "replay/edits.h"
#include "replay/prospects.h"

namespace mpirr::debugger {
namespace {

// Each holds a process and its checkpoints.
constexpr size_t kMostOpenRanks = 4;
constexpr uint64_t kListedCalls = 11;

constexpr const char* kCommandUsage =
    "the commands are: where, calls [N [COUNT]], goto N|start|end|nan, rank R [N|start|end|nan], sender [N]";

uint64_t parse_count(std::string_view text) {
  const uint64_t number = parse_integer<uint64_t>(text).value_or(0);
  if (number == 0) throw Error("{} is not a number from 1", shell_quote(text));
  return number;
}

}  // namespace

Session::Session(const recording::Recording& recording, const recording::RecordedRank& first,
                 const replay::ReplayRequest& request, Console& console)
    : recording_(recording), request_(request), console_(console) {
  ranks_.emplace_front(first, request, console);
  if (request.executable) replaced_ = replay::program_of(first);
}

std::string Session::command(std::string_view line) {
  const std::vector<std::string_view> words = split(line, ' ');
  const auto is = [&](std::string_view name, size_t least, size_t most) {
    return words.size() > least && words.size() <= most + 1 && words[0] == name;
  };
  const StopRecord& moment = rank().cursor().present();
  const uint64_t present = moment.progress.call;
  if (is("position", 0, 0)) {
    return fmt::format("{} {} {:d} {}", rank().number(), present, moment.is_start_of_call(),
                       moment.progress.first_difference);
  }
  if (is("where", 0, 0)) {
    std::string text = rank().describe_present();
    for (const std::string& departure : rank().describe_departures()) text += "\nmpirr: warning: " + departure;
    return text;
  }
  if (is("calls", 0, 2)) {
    return rank().list_calls(words.size() > 1 ? parse_count(words[1]) : present,
                             words.size() > 2 ? parse_count(words[2]) : kListedCalls);
  }
  if (is("sender", 0, 1)) {
    const std::optional<uint64_t> call = words.size() > 1 ? std::optional(parse_count(words[1])) : std::nullopt;
    if (call) rank().check({Destination::Kind::Call, *call});
    const Sender sender = find_sender(recording_, rank().number(), moment, call);
    const Move move{sender.rank, {Destination::Kind::Call, sender.call}};
    if (const auto lack = lack_of_data(move)) throw Error("{}, but {}", sender.explanation, *lack);
    plan(move);
    return sender.explanation;
  }
  if (is("goto", 1, 1)) {
    plan({rank().number(), Destination::parse(words[1])});
  } else if (is("rank", 1, 2)) {
    plan({parse_rank(words[1]), words.size() > 2 ? Destination::parse(words[2]) : Destination()});
  } else if (is("cancel", 0, 0)) {
    planned_.reset();
  } else {
    throw Error("{}", kCommandUsage);
  }
  return "";
}

// The rerun that it names records the present rank too, so that the same message can be followed there.
std::optional<std::string> Session::lack_of_data(const Move& move) {
  const recording::RecordedRank target = recording_.rank(move.rank);
  const std::optional<uint64_t> from = recording::dataless_from(target);
  if (!from || move.rank == rank().number() || target.start.engine == recording::Engine::Rr) return std::nullopt;
  const bool is_beyond = move.destination.kind == Destination::Kind::Call && move.destination.call > *from;
  if (target.start.engine != recording::Engine::Order && !is_beyond) return std::nullopt;
  return replay::explain_missing_data(target, {rank().number()});
}

void Session::plan(const Move& move) {
  if (const auto lack = lack_of_data(move)) throw Error("{}", *lack);
  DebuggedRank::check(recording_.rank(move.rank), move.destination);
  planned_ = move;
}

MoveResult Session::make_planned_move() {
  const Move move = std::exchange(planned_, std::nullopt).value();
  auto chosen = std::ranges::find(ranks_, move.rank, &DebuggedRank::number);
  if (chosen == ranks_.end()) {
    if (ranks_.size() == kMostOpenRanks) ranks_.pop_back();
    const recording::RecordedRank rank = recording_.rank(move.rank);
    replay::ReplayRequest request = request_;
    if (request.executable && replay::program_of(rank) != replaced_) request.executable.reset();
    chosen = ranks_.emplace(ranks_.end(), rank, request, console_);
  }
  const MoveResult result = chosen->go(move.destination);
  ranks_.splice(ranks_.begin(), ranks_, chosen);
  return result;
}

}  // namespace mpirr::debugger
