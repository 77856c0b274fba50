#include <algorithm>

#include "analysis/diagnosis.h"
#include "analysis/rank_states.h"
#include "base/error.h"
#include "base/quantities.h"

namespace mpirr::analysis {
namespace {

// So that the report on a large job still fits a few screens. --json has all.
constexpr size_t kMostStates = 20;
constexpr size_t kMostItems = 8;
constexpr size_t kMostFrames = 12;

class Report {
 public:
  template <typename... Args>
  void line(size_t depth, fmt::format_string<Args...> text, Args&&... args) {
    text_.append(2 * depth, ' ').append(fmt::format(text, std::forward<Args>(args)...)) += '\n';
  }

  template <typename Item, typename Show>
  void list(size_t depth, const std::vector<Item>& items, size_t most, Show show) {
    // A line that says "1 more" might as well show it.
    const size_t shown = items.size() == most + 1 ? items.size() : std::min(items.size(), most);
    for (size_t i = 0; i < shown; ++i) show(items[i]);
    if (shown < items.size()) line(depth, "... and {} more", items.size() - shown);
  }

  template <typename Item, typename Show>
  void section(std::string_view heading, const std::vector<Item>& items, size_t most, Show show) {
    if (items.empty()) return;
    line(0, "\n{}:", heading);
    list(1, items, most, show);
  }

  void stack(size_t depth, const std::vector<Frame>& frames) {
    list(depth, frames, kMostFrames, [&](const Frame& frame) { line(depth, "{}", frame.describe()); });
  }

  std::string take() { return std::move(text_); }

 private:
  std::string text_;
};

void report_state(Report& report, const RankState& state) {
  report.line(0, "{}: {}", name_ranks_briefly(state.ranks), state.text);
  const std::string callers =
      state.location != nullptr && !state.call.empty() ? state.location->describe_callers() : "";
  if (!callers.empty()) report.line(1, "called from {}", callers);
  report.list(1, state.waits, kMostItems, [&](const Remark& wait) {
    if (wait.ranks == state.ranks) return report.line(1, "waiting for {}", wait.text);
    report.line(1, "{}: waiting for {}", name_ranks_briefly(wait.ranks), wait.text);
  });
}

void report_mismatch(Report& report, const Mismatch& found) {
  report.line(1, "collective {} on {}", found.position + 1, found.communicator);
  report.list(2, found.variants, kMostItems, [&](const Mismatch::Variant& variant) {
    report.line(2, "{}: {} at {}", name_ranks_briefly(variant.ranks), variant.call,
                variant.location->describe_with_callers());
  });
}

void report_unreceived(Report& report, const UnreceivedMessages& messages) {
  report.line(1, "rank {} to rank {}, tag {}, on {}: {} bytes from {} at {}{}", messages.sender, messages.receiver,
              messages.tag, messages.communicator, messages.bytes, messages.call, messages.location->describe(),
              messages.count > 1 ? fmt::format(", the last of {}", messages.count) : "");
  if (!messages.near_miss.empty()) report.line(2, "near miss: rank {}'s {}", messages.receiver, messages.wanted);
}

std::string text_with_count(const Finding& finding) {
  if (finding.count == 1) return finding.text;
  return fmt::format("{} ({} times, {})", finding.text, finding.count,
                     name_ranks_briefly({finding.ranks.begin(), finding.ranks.end()}));
}

// The culprits come first, so that they are never among those left out.
template <typename Group>
std::vector<Group> culprits_first(std::vector<Group> groups, const std::vector<int>& culprits) {
  std::stable_partition(groups.begin(), groups.end(), [&](const Group& group) {
    return std::ranges::any_of(group.ranks, [&](int rank) { return std::ranges::binary_search(culprits, rank); });
  });
  return groups;
}

}  // namespace

std::string diagnosis_text(const Diagnosis& diagnosis) {
  Report report;
  if (!diagnosis.damage.empty()) report.line(0, "Part of the recording cannot be read. The rest shows this:");
  report.line(0, "{}", diagnosis.summary);
  if (diagnosis.failure) report.stack(1, diagnosis.failure->stack);
  const ChaosSummary& chaos = diagnosis.chaos;
  report.section("Forced by chaos", chaos.choices, kMostItems,
                 [&](const std::string& what) { report.line(1, "{}", what); });
  if (chaos.count > 0 && chaos.choices.empty())
    report.line(0, "\nChaos with the seed {} forced {} choices or more; mpirr hunt finds those that matter.",
                chaos.seed, chaos.count);
  if (!diagnosis.leads.empty()) report.line(0, "\nLeads:");
  for (size_t i = 0; i < diagnosis.leads.size(); ++i) {
    report.line(1, "{}. {}", i + 1, text_with_count(diagnosis.leads[i]));
    report.line(2, " {}", diagnosis.leads[i].command);
  }
  report.line(0, "");
  report.list(0, culprits_first(diagnosis.states, diagnosis.culprits), kMostStates,
              [&](const RankState& state) { report_state(report, state); });
  report.section("Collectives that do not match", diagnosis.mismatches, kMostItems,
                 [&](const Mismatch& found) { report_mismatch(report, found); });
  report.section("Sent and never received", diagnosis.unreceived, kMostItems,
                 [&](const UnreceivedMessages& messages) { report_unreceived(report, messages); });
  std::vector<SharedStack> stacks = culprits_first(diagnosis.stacks, diagnosis.culprits);
  std::stable_partition(stacks.begin(), stacks.end(), [](const SharedStack& stack) {
    return !std::ranges::all_of(stack.frames, &Frame::in_runtime);
  });
  report.section("Stacks", stacks, kMostStates, [&](const SharedStack& stack) {
    report.line(1, "{}, {}:", name_ranks_briefly(stack.ranks), stack.is_main ? "main thread" : "other threads");
    report.stack(2, stack.frames);
  });
  report.section("Not known", diagnosis.unknown, kMostItems,
                 [&](const std::string& what) { report.line(1, "{}", what); });

  report.line(0, "\n{}:",
              diagnosis.culprits.empty() ? "To look at a rank" : "Look at " + name_ranks_briefly(diagnosis.culprits));
  report.line(1, "{}", diagnosis.command);
  return report.take();
}

std::string findings_text(const Diagnosis& diagnosis) {
  constexpr size_t kMostFindings = 50;
  Report report;
  report.list(0, diagnosis.findings, kMostFindings, [&](const Finding& finding) {
    report.line(0, "{}: {}: {}", finding.is_error() ? "error" : "note", finding.kind, text_with_count(finding));
    if (finding.is_error()) report.line(1, "{}", finding.command);
  });
  const auto errors = std::ranges::count_if(diagnosis.findings, &Finding::is_error);
  const auto notes = std::ssize(diagnosis.findings) - errors;
  report.line(0, "{}, {}.", format_count(errors, "error"), format_count(notes, "note"));
  if (diagnosis.cause != Cause::kOk && errors == 0) report.line(0, "{}", diagnosis.summary);
  report.section("Not known", diagnosis.unknown, kMostItems,
                 [&](const std::string& what) { report.line(1, "{}", what); });
  return report.take();
}

}  // namespace mpirr::analysis
