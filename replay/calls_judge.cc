// The last step of a CallsReplay: whether the run was true to the recording, and what to tell the user.
#include <algorithm>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "format/call_reader.h"
#include "format/stacks_format.h"
#include "journal/cycles/sites.h"
#include "replay/calls_replay.h"
#include "replay/crash_check.h"
#include "replay/prospects.h"
#include "replay/unwritten_output.h"

namespace mpirr::replay {
namespace {

CallsVerdict failed_verdict(std::string message) { return {.status = kFailureStatus, .message = std::move(message)}; }

}  // namespace

journal::ReplayProgress CallsReplay::progress() const {
  journal::ReplayProgress found;
  const std::string bytes = read_system_file(scratch_.path() / journal::kProgressName).value_or("");
  if (bytes.size() == sizeof found) std::memcpy(&found, bytes.data(), sizeof found);
  return found;
}

uint64_t CallsReplay::percent_served() const {
  return std::min<uint64_t>(100 * served_calls() / (journal_.value().header().finished_calls + 1), 99);
}

std::vector<journal::Report> CallsReplay::reports() const {
  return journal::decode_reports(read_system_file(scratch_.path() / journal::kReportsName).value_or(""));
}

std::optional<journal::Report> CallsReplay::stop_report() const {
  for (const journal::Report& report : reports()) {
    // In a rerun only a thread stops at the recorded end.
    if (!goes_on(report.reason) && !(job_ && is_recorded_end(report.reason))) return report;
  }
  return std::nullopt;
}

const symbols::SourceLocation* CallsReplay::locate(const journal::Report& report) {
  if (report.module.empty()) return nullptr;
  // The module is the one that ran just now, which under --exe is not the recorded one.
  const format::Module module{.path = report.module, .build_id = report.build_id};
  return &sources_.call_site(rank_, {module}, {1, report.offset});
}

std::string CallsReplay::describe(const journal::Report& report) {
  const symbols::SourceLocation* location = locate(report);
  return journal::describe(report, location != nullptr ? location->describe() : "");
}

const symbols::SourceLocation& CallsReplay::locate(const format::CallRecord& call) {
  if (call.site.module != format::kPathModule) return sources_.call_site(rank_, modules_, call.site);
  return sources_.call_path(rank_, modules_, format::path_of(call.site, journal_->paths()));
}

std::string CallsReplay::describe(const format::CallRecord& call) {
  return fmt::format("{} at {}", printable(format::describe(call)), locate(call).describe());
}

std::string CallsReplay::sum_up_differences(const CallsVerdict& verdict) {
  const std::string first = describe(verdict.first_difference.value());
  if (verdict.differences == 1) return "1 " + first;
  return fmt::format("{} differences, the first{}", verdict.differences, first.substr(first.find(' ')));
}

CallsVerdict CallsReplay::judge(const CallsOutcome& outcome) {
  if (outcome.interruption != 0) return {.status = Ending{.signal = outcome.interruption}.status()};
  if (!fs::exists(scratch_.path() / journal::kReportsName)) {
    return failed_verdict(fmt::format(
        "{} ended with {} before the journal was loaded into {}; it must be linked dynamically, and find its libraries",
        printable(launch_.program.string()), outcome.ending.describe(), request_.under ? "the program" : "it"));
  }
  std::optional<journal::Report> stop = stop_report();
  if (!stop && outcome.was_halted) stop = {.reason = journal::StopReason::kEndOfJournal};
  CallsVerdict verdict = stop ? judge_stop(*stop, outcome) : judge_own_end(outcome);
  if (stop) verdict.stop = stop->reason;
  if (!journal_) return verdict;
  count_differences(verdict);
  // Any other stop says its own reason.
  const bool has_diverged = !verdict.matches && (!verdict.stop || verdict.stop == journal::StopReason::kDivergence ||
                                                 is_recorded_end(*verdict.stop));
  if (settings_.exact && !settings_.startup && (has_diverged || (verdict.matches && verdict.differences > 0)))
    verdict.advice = advice_on(verdict.first_difference.value_or(journal::Report()).text + verdict.message);
  return verdict;
}

void CallsReplay::count_differences(CallsVerdict& verdict) {
  const journal::ReplayProgress progress = this->progress();
  std::vector<journal::Report> found = reports();
  std::erase_if(found, [](const auto& report) { return report.reason != journal::StopReason::kDifference; });
  verdict.differences = found.empty() ? 0 : progress.differences;
  if (verdict.matches && settings_.compares_errors && verdict.stop != journal::StopReason::kNeedsPeer) {
    const bool had_own_end = !verdict.stop && settings_.death != journal::Death::kKill;
    for (journal::Report& report : find_unwritten_output(journal_.value(), progress, settings_, had_own_end)) {
      found.push_back(std::move(report));
      ++verdict.differences;
    }
  }
  if (!found.empty()) verdict.first_difference = *std::ranges::min_element(found, {}, &journal::Report::call);
}

fs::path CallsReplay::stacks_path() const {
  return fs::path(settings_.new_directory.empty() ? settings_.scratch : settings_.new_directory) / format::kStacksName;
}

// A handler may turn a crash into any ending. Some runtimes take faults as a matter of course, and end well.
std::optional<std::string> CallsReplay::crash_difference() {
  if (!crash_ || !settings_.exact || final_signal_ != 0 || !rank_.failed_by_itself()) return std::nullopt;
  const auto replayed = recording::last_crash(recording::read_stacks(stacks_path()));
  const auto difference = replayed ? compare_crashes(*crash_, *replayed, rank_, sources_) : std::nullopt;
  return difference ? std::optional("divergence at the end: " + *difference) : std::nullopt;
}

Advice CallsReplay::advice_on(std::string_view finding) const {
  std::set<int> signals;
  for (const recording::OutsideSignal& signal : signals_) {
    if (signal.signal != final_signal_) signals.insert(signal.signal);
  }
  for (const auto& signal : recording::read_outside_signals(stacks_path())) signals.insert(signal.signal);
  const journal::ReplayProgress progress = this->progress();
  Advice advice = advise(rank_, {finding,
                                 rebuilt_,
                                 {signals.begin(), signals.end()},
                                 progress.has_threads != 0,
                                 settings_.keeps_addresses && progress.has_lost_addresses == 0});
  for (const std::string& note : journal_ ? journal_->notes() : std::vector<std::string>()) {
    if (contains(note, journal::kUnrecordedCycles)) advice.text += "; also, " + printable(note);
  }
  return advice;
}

std::string CallsReplay::how_rank_ended() const {
  if (!rank_.end) return "it was killed together with its recorder";
  const Ending ending = rank_.ending();
  std::string what = fmt::format("it {} {}", ending.signal != 0 ? "was killed by" : "ended with", ending.describe());
  switch (rank_.end->ended_by) {
    case recording::EndedBy::Launcher: return what + " when the launcher ended the job";
    case recording::EndedBy::Timeout: return what + " at --timeout";
    case recording::EndedBy::SizeLimit: return what + " at the recording's size limit";
    default:
      return final_signal_ != 0 && final_signal_ != ending.signal
                 ? fmt::format("{} in its handler of {}", what, signal_name(final_signal_))
                 : what;
  }
}

CallsVerdict CallsReplay::judge_stop(const journal::Report& stop, const CallsOutcome& outcome) {
  if (stop.reason == journal::StopReason::kNeedsPeer) return {.matches = true, .message = describe(stop)};
  if (stop.reason == journal::StopReason::kNoData)
    return failed_verdict(fmt::format("{}; {}", describe(stop), way_to_missing_data(rank_)));
  if (!is_recorded_end(stop.reason)) return failed_verdict(describe(stop));
  if (auto difference = crash_difference()) return failed_verdict(std::move(*difference));
  if (outcome.output.difference) return failed_verdict(*outcome.output.difference);
  std::string message = fmt::format("{}; {}", describe(stop), how_rank_ended());
  if (outcome.output.missing_bytes > 0) {
    message += fmt::format("; the last {} bytes that it printed were not replayed", outcome.output.missing_bytes);
  }
  return {.status = rank_.ending().status(), .matches = true, .message = message};
}

CallsVerdict CallsReplay::judge_own_end(const CallsOutcome& outcome) {
  const int status = outcome.ending.status();
  if (!journal_) return {.status = status, .matches = outcome.ending == rank_.ending()};

  const journal::ReplayProgress progress = this->progress();
  // Had it reached the call in which it was killed, the library would have stopped it there.
  const std::vector<format::UnfinishedCall> unfinished = journal_->unfinished_calls();
  const bool missed_last_call = settings_.death == journal::Death::kKill && progress.is_in_last_call == 0 &&
                                progress.threads_in_last_call == 0 &&
                                std::ranges::count(unfinished, 0U, &format::UnfinishedCall::thread) > 0;
  if (progress.served_calls < journal_->header().finished_calls || missed_last_call) {
    const std::string message =
        fmt::format("divergence after call {}: expected {}, found the program's end ({})", progress.last_call,
                    first_unserved_call(progress.last_call), outcome.ending.describe());
    // A sanitizer or a tool ends the program at the fault that the user is looking for.
    return {.status = !settings_.exact && status != 0 ? status : kFailureStatus, .message = message};
  }
  if (auto difference = crash_difference()) return failed_verdict(std::move(*difference));
  if (outcome.output.difference) return failed_verdict(*outcome.output.difference);
  if (!settings_.exact) return {.status = status, .matches = outcome.ending == rank_.ending()};
  if (outcome.ending == rank_.ending()) {
    return {.status = status,
            .matches = true,
            .message =
                outcome.ending.signal != 0 ? fmt::format("it died of {}, as recorded", outcome.ending.describe()) : ""};
  }
  if (settings_.death == journal::Death::kKill) {
    return {.status = rank_.ending().status(),
            .matches = true,
            .message = fmt::format("the replay ran on past the journal's end, to {}; {}", outcome.ending.describe(),
                                   how_rank_ended())};
  }
  return failed_verdict(fmt::format("divergence at the end: expected {}, found {}", rank_.ending().describe(),
                                    outcome.ending.describe()));
}

std::string CallsReplay::first_unserved_call(uint64_t last_call) {
  for (format::CallReader calls(*journal_, last_call); const format::CallRecord* call = calls.next();) {
    if (call->number > last_call) return describe(*call);
  }
  return "more calls from other threads";
}

}  // namespace mpirr::replay
