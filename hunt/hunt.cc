#include "hunt/hunt.h"

#include <sys/stat.h>
#include <unistd.h>

#include "analysis/inspection.h"
#include "base/error.h"
#include "base/quantities.h"
#include "base/text.h"
#include "hunt/agenda.h"
#include "hunt/reduction.h"

namespace mpirr::hunt {
namespace {

// After a find. docs/hunt.md states both.
constexpr int kMostReducingRuns = 60;
constexpr int kConfirmingRuns = 3;

// Completes "chaos has ...", by Twist::Kind.
constexpr std::array<std::string_view, format::Twist::kKinds> kDeeds = {"given wildcards other senders",
                                                                        "completed requests in another order",
                                                                        "made polls fail",
                                                                        "left sends unbuffered",
                                                                        "read send buffers late",
                                                                        "filled receive buffers early",
                                                                        "synchronised collectives",
                                                                        "slowed ranks down",
                                                                        "slowed ranks down",
                                                                        "switched threads"};

void make_empty_directory(const fs::path& directory) {
  std::error_code error;
  fs::create_directories((directory / "").parent_path().parent_path(), error);
  if (mkdir(directory.c_str(), S_IRWXU) != 0 && errno != EEXIST)
    throw Error("cannot make {}: {}; name another directory with -o", shell_quote(directory.string()),
                error_text(errno));
  if (!fs::is_directory(directory, error) || !fs::is_empty(directory, error))
    throw Error("{} exists already; remove it, or name a new directory with -o", shell_quote(directory.string()));
}

struct Odds {
  [[nodiscard]] std::string describe() const { return fmt::format("{} of {}", failures, runs); }

  int runs = 0;
  int failures = 0;
};

class Hunter {
 public:
  explicit Hunter(const HuntRequest& request)
      : request_(&request),
        runner_(request.command, request.directory, request.time ? start_ + *request.time : Clock::time_point::max()) {}

  HuntResult run() {
    std::optional<Outcome> find = search();
    if (!find) return {false, describe_coverage(), runner_.signal()};
    std::string report = fmt::format("Run {} {}. ", runs_, find->has_hung ? "hung" : "failed");
    const std::string explanation = explain(*find);
    report += fmt::format("The failure is recorded in {}", name_of({}));
    if (plain_time_) report += fmt::format(", and a run that passed in {}", name_of(kPassingName));
    report += ".\n" + explanation;
    if (find->diagnosis.cause == analysis::Cause::kOk) {
      report += fmt::format("The command ended with {}, though its ranks did not fail; see {}.\n",
                            find->launcher.describe(), name_of(kOutputName));
    }
    return {true, report, runner_.signal()};
  }

 private:
  [[nodiscard]] std::string name_of(std::string_view part) const {
    return shell_quote((part.empty() ? request_->directory : request_->directory / part).string());
  }

  // Chaos may treble a run's time, and a busy machine adds to that.
  [[nodiscard]] std::optional<Duration> derived_timeout() const {
    if (!plain_time_) return std::nullopt;
    return std::max(5 * *plain_time_, 2 * longest_time_) + std::chrono::seconds(1);
  }

  [[nodiscard]] std::optional<Duration> timeout() const {
    return request_->timeout ? request_->timeout : derived_timeout();
  }

  // Returns what it is for. Seeds take their turn too, as `check` sees only some kinds of race.
  std::string plan_next_run() {
    if (!plain_time_) return "no chaos";
    orders_ = {{.seed = request_->first_seed + seeds_, .scale_us = 1000 * static_cast<uint64_t>(plain_time_->count())}};
    if (agenda_.is_empty() || attempts_in_a_row_ >= (agenda_.has_untried_line() ? 3 : 1)) {
      attempts_in_a_row_ = 0;
      ++seeds_;
      return fmt::format("seed {}", orders_->seed);
    }
    ++attempts_in_a_row_;
    Attempt attempt = agenda_.take();
    orders_->is_scripted = true;
    orders_->script = std::move(attempt.script);
    return attempt.purpose;
  }

  std::optional<Outcome> search() {
    while (runs_ < request_->runs) {
      const std::string purpose = plan_next_run();
      std::optional<Outcome> outcome = runner_.run(orders_, timeout());
      if (!outcome) break;
      say("run {}, {}: {} after {}", ++runs_, purpose,
          outcome->has_hung       ? "stopped"
          : outcome->has_failed() ? "failed"
                                  : "passed",
          format_duration(outcome->time));
      if (!outcome->has_failed()) {
        learn(*outcome);
        continue;
      }
      keep_failure(*outcome);
      if (!was_only_slow(*outcome)) return outcome;
    }
    return std::nullopt;
  }

  void learn(const Outcome& passed) {
    const bool is_first = !plain_time_;
    // Chaos only adds time, and the first run may have met cold caches.
    plain_time_ = std::min(plain_time_.value_or(passed.time), passed.time);
    if (is_first) errors_ = std::ranges::count_if(passed.diagnosis.findings, &analysis::Finding::is_error);
    longest_time_ = std::max(longest_time_, passed.time);
    for (const analysis::MadeTwist& made : passed.diagnosis.inspection->twists().all())
      deeds_.insert(kDeeds.at(static_cast<size_t>(made.twist.kind)));
    agenda_.learn(passed, static_cast<uint32_t>(std::min<int64_t>(1000 * plain_time_->count(), UINT32_MAX)));
    if (is_first) fs::rename(runner_.recording(), request_->directory / kPassingName);
  }

  // A limit that we chose proves no hang, unless the ranks wait for each other. If the job passes when it is given more
  // time, and needs that, the limit was too short.
  bool was_only_slow(const Outcome& failed) {
    if (!failed.has_hung || request_->timeout || !plain_time_ || failed.diagnosis.cause == analysis::Cause::kDeadlock)
      return false;
    const Duration limit = *derived_timeout();
    say("trying that again with {}, in case it is only slow", format_duration(4 * limit));
    const std::optional<Outcome> again = runner_.run(orders_, 4 * limit);
    if (again && (again->has_failed() || again->time < limit / 2)) return false;
    if (again) learn(*again);
    drop_failure();
    return true;
  }

  void drop_failure() {
    for (const fs::path& name : std::exchange(kept_, {})) fs::remove_all(request_->directory / name);
  }

  // Of the run that was the last.
  void keep_failure(const Outcome& failed) {
    drop_failure();
    for (const fs::directory_entry& entry : fs::directory_iterator(runner_.recording()))
      kept_.push_back(entry.path().filename());
    for (const fs::path& name : kept_) fs::rename(runner_.recording() / name, request_->directory / name);
    kept_chaos_ = failed.diagnosis.chaos;
  }

  std::optional<Script> retry(const Outcome& find, const Script& script, Odds& odds) {
    format::Chaos orders = orders_.value();
    orders.is_scripted = true;
    orders.script = script;
    // A deadlock shows in the recording, however soon that ends.
    const bool is_deadlock = find.diagnosis.cause == analysis::Cause::kDeadlock;
    const std::optional<Outcome> outcome =
        runner_.run(orders, is_deadlock ? std::min(timeout(), derived_timeout()) : timeout());
    has_stopped_ = !outcome;
    if (!outcome) return std::nullopt;
    ++odds.runs;
    if (!outcome->is_same_failure(find)) return std::nullopt;
    ++odds.failures;
    if (!script.empty() && outcome->diagnosis.chaos.count <= kept_chaos_.count) keep_failure(*outcome);
    return outcome->made(orders);
  }

  Odds repeat(const Outcome& find, const Script& script, bool until_failure = false) {
    Odds odds;
    while (odds.runs < kConfirmingRuns && !has_stopped_ && !(until_failure && odds.failures > 0))
      retry(find, script, odds);
    return odds;
  }

  std::string explain(const Outcome& find) {
    Script script = orders_ ? find.made(*orders_) : Script();
    if (script.empty()) return "It fails without any chaos.\n";
    say("running it again, to see what the failure takes");
    if (script.size() > 1 && repeat(find, script, true).failures == 0) {
      return fmt::format("Chaos forced {} on it, and {}.\n", format_count(script.size(), "choice"),
                         has_stopped_ ? "the hunt ended before it could try them again"
                                      : "it did not fail again with them, so timing has a part too");
    }
    Odds reducing;
    script = reduce(
        script, [&](const Script& fewer) { return retry(find, fewer, reducing); },
        [&] { return !has_stopped_ && reducing.runs < kMostReducingRuns; });
    const Odds with = repeat(find, script);
    Odds without = repeat(find, {});
    ++without.runs;  // The first.
    if (kept_chaos_.count == 0) return "It fails without any chaos too.\n";
    const std::string choices = kept_chaos_.choices.empty()
                                    ? fmt::format("chaos forces {} on it", format_count(kept_chaos_.count, "choice"))
                                    : join(kept_chaos_.choices, ",\n  and ");
    if (without.failures > 0 && without.failures >= with.failures)
      return fmt::format("It fails without any chaos too. In the recorded run, {}.\n", choices);
    if (with.failures == 0 || has_stopped_) {
      return fmt::format("It failed when {}.\n{}\n", choices,
                         has_stopped_ ? "The hunt ended before it knew whether that is the cause."
                                      : "That may be chance: it then passed in the same way.");
    }
    return fmt::format("It fails when {}.\nIt did so in {} further runs with that, and in {} without.\n", choices,
                       with.describe(), without.describe());
  }

  [[nodiscard]] std::string describe_coverage() const {
    constexpr size_t kMostNamed = 5;
    if (runs_ == 0 && runner_.signal() == 0)
      throw Error("the hunt ended before its first run did; give it more --time");
    if (runs_ == 0) return "The hunt ended before its first run did.\n";
    std::string text = fmt::format("No failure in {}, over {}. That does not prove that there is none.\n",
                                   format_count(runs_, "run"), format_duration(Clock::now() - start_));
    if (!deeds_.empty()) text += fmt::format("Chaos has {}.\n", join({deeds_.begin(), deeds_.end()}, ", "));
    std::vector<std::string> left;
    for (const auto& [place, is_steered] : agenda_.races()) {
      if (!is_steered) left.push_back(place);
    }
    const size_t places = agenda_.races().size();
    text += places == 0 ? "No wildcard or choice among requests was seen to race.\n"
                        : fmt::format("Messages race at {}, and runs were steered the other way at {}.\n",
                                      format_count(places, "place"), places - left.size());
    for (size_t i = 0; i < std::min(left.size(), kMostNamed); ++i) text += fmt::format("  not at {}\n", left[i]);
    if (left.size() > kMostNamed) text += fmt::format("  and {} more\n", left.size() - kMostNamed);
    text += fmt::format("A run without chaos is recorded in {}.\n", name_of(kPassingName));
    if (errors_ == 0) return text;
    return text + fmt::format("It passed, but breaks MPI's rules in {}:\n  mpirr check {}\n",
                              format_count(errors_, "place"), name_of(kPassingName));
  }

  const HuntRequest* request_;
  Clock::time_point start_ = Clock::now();
  TrialRunner runner_;
  Agenda agenda_;
  std::optional<format::Chaos> orders_;  // Of the search's latest run.
  uint64_t runs_ = 0;
  uint64_t seeds_ = 0;
  int attempts_in_a_row_ = 0;
  std::optional<Duration> plain_time_;
  Duration longest_time_{};
  uint64_t errors_ = 0;  // In the run that is kept as passing.
  std::set<std::string_view> deeds_;
  std::vector<fs::path> kept_;  // The parts of the failure's recording.
  analysis::ChaosSummary kept_chaos_;
  bool has_stopped_ = false;
};

}  // namespace

HuntResult hunt(const HuntRequest& request) {
  make_empty_directory(request.directory);
  // It goes only if it is still empty.
  const auto tidy = [&] { rmdir(request.directory.c_str()); };
  try {
    HuntResult result = Hunter(request).run();
    tidy();
    return result;
  } catch (const std::exception&) {
    tidy();
    throw;
  }
}

}  // namespace mpirr::hunt
