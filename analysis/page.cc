#include "analysis/page.h"

#include <sys/stat.h>
#include <unistd.h>

#include <numeric>

#include "analysis/rank_states.h"
#include "base/output_file.h"

namespace mpirr::analysis {
namespace {

constexpr size_t kMostGroupsDrawn = 10;
constexpr size_t kMostStackNodes = 120;

constexpr std::string_view kPageOpening = "<!DOCTYPE html>\n<!-- mpirr why -->\n";
constexpr std::string_view kPageHead = R"(<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width"><style>
:root { color-scheme: light dark; --ink: #1d232b; --faint: #66707c; --paper: #fff; --card: #f3f5f8; --bad: #c0362c;
  --message: #1f66b8; --collective: #7a4fb0; --line: #c9d0d8 }
@media (prefers-color-scheme: dark) { :root { --ink: #e3e7ec; --faint: #98a2ae; --paper: #15191e; --card: #20262e;
  --bad: #ff7b70; --message: #6cb0ff; --collective: #c09cf0; --line: #3a434e } }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 1180px;
  margin: 24px auto; padding: 0 20px; overflow-wrap: anywhere }
h1 { font-size: 22px; margin: 4px 0 } h2 { font-size: 15px; margin: 22px 0 6px; border-bottom: 1px solid var(--line) }
code, pre { font: 13px ui-monospace, monospace } pre { margin: 2px 0; white-space: pre-wrap; color: var(--faint) }
.faint { color: var(--faint) } .bad { color: var(--bad) } .command { color: var(--message); user-select: all }
ol { padding-left: 22px; margin: 0 } ol li { margin-bottom: 8px }
.waits { display: flex } .waits svg { flex: none } .groups { flex: 1; min-width: 0 }
.group { box-sizing: border-box; height: 78px; margin-bottom: 6px; padding: 5px 10px; background: var(--card);
  border-left: 4px solid var(--line); overflow: auto; white-space: nowrap } .group.culprit { border-color: var(--bad) }
.group pre { white-space: pre } .wide { overflow-x: auto }
svg text { font: 12px system-ui, sans-serif; fill: var(--ink) } svg .small { font-size: 10px; fill: var(--faint) }
svg rect { fill: var(--card); stroke: var(--message) } svg rect.collective { stroke: var(--collective) }
svg rect.open { stroke: var(--bad); stroke-width: 2 } svg text.bad { fill: var(--bad) }
svg path { fill: none; stroke: var(--message) } svg .tie { stroke: var(--collective); stroke-dasharray: 4 3 }
svg .wait { stroke: var(--bad); stroke-width: 1.5 } svg .axis { stroke: var(--line) }
marker path { fill: context-stroke; stroke: none }
ul.stack { list-style: none; margin: 0 0 10px; padding-left: 14px; border-left: 2px solid var(--line) }
</style>
<svg width="0" height="0" style="position: absolute"><marker id="tip" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="7"
 markerHeight="7" orient="auto"><path d="M0 0L8 4L0 8z"/></marker></svg>
)";

bool is_page(const fs::path& path) {
  std::array<char, kPageOpening.size()> opening{};
  return read_some(open_for_reading(path).get(), opening) == kPageOpening;
}

// Stacks with the same outer frames share them.
struct StackNode {
  Frame frame;
  std::set<int> ranks;
  std::vector<StackNode> inner;
};

class Page {
 public:
  Page(const recording::Recording& recording, const Diagnosis& diagnosis)
      : recording_(&recording), diagnosis_(&diagnosis) {
    shown_.resize(diagnosis.states.size());
    std::iota(shown_.begin(), shown_.end(), 0);
    std::ranges::stable_sort(shown_, {}, [&](size_t state) {
      const std::vector<int>& ranks = diagnosis.states[state].ranks;
      return std::pair(!is_suspect(chosen_of(ranks)), -std::ssize(ranks));
    });
    shown_.resize(std::min(shown_.size(), kMostGroupsDrawn));
    std::ranges::sort(shown_);
  }

  Markup run() {
    const std::string name = recording_->path().string();
    page_.add("<title>mpirr why {}</title><div class=faint>mpirr why {} &middot; {} ranks</div>", name, name,
              recording_->job().size);
    page_.add("<h1>{}</h1><code class=command>{}</code>", diagnosis_->summary, diagnosis_->command);
    add_leads();
    add_waits();
    add_lanes();
    add_stacks();
    if (!diagnosis_->unknown.empty()) page_.add("<h2>Not known</h2>");
    for (size_t i = 0; i < std::min(diagnosis_->unknown.size(), kMostGroupsDrawn); ++i)
      page_.add("<div>{}</div>", diagnosis_->unknown[i]);
    return page_;
  }

 private:
  [[nodiscard]] bool is_suspect(int rank) const {
    const std::vector<Finding>& leads = diagnosis_->leads;
    return std::ranges::binary_search(diagnosis_->culprits, rank) || (!leads.empty() && leads[0].rank == rank);
  }

  [[nodiscard]] int chosen_of(const std::vector<int>& ranks) const {
    const std::vector<Finding>& leads = diagnosis_->leads;
    if (!leads.empty() && std::ranges::binary_search(ranks, leads[0].rank)) return leads[0].rank;
    const auto suspect = std::ranges::find_if(ranks, [&](int rank) { return is_suspect(rank); });
    return suspect != ranks.end() ? *suspect : ranks[0];
  }

  // A file that has changed since the run would show another line.
  Markup source_line(const symbols::SourceLocation* location) {
    constexpr uint64_t kLargestSource = 16 << 20;
    if (location == nullptr || location->line <= 0) return {};
    const auto [known, is_new] = sources_.try_emplace(location->file);
    const fs::path path = recording_->job().directory / fs::path(location->file);
    struct stat status {};
    if (is_new && stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && access(path.c_str(), R_OK) == 0 &&
        static_cast<uint64_t>(status.st_size) <= kLargestSource &&
        status.st_mtime <= recording_->job().time_ns / 1'000'000'000) {
      known->second = read_file(path, kLargestSource);
    }
    std::string_view rest = known->second;
    for (int line = 1; line < location->line && !rest.empty(); ++line) take_word(rest, '\n');
    std::string text(trim(take_word(rest, '\n')).substr(0, 200));
    std::ranges::replace(text, '\t', ' ');
    return text.empty() ? Markup() : Markup().add("<pre>{:>5}  {}</pre>", location->line, text);
  }

  void add_leads() {
    if (diagnosis_->leads.empty()) return;
    page_.add("<h2>Leads</h2><ol>");
    for (const Finding& lead : diagnosis_->leads) {
      page_.add("<li>{}{}{}<div><code class=command>{}</code></div>", lead.text, source_line(lead.location),
                source_line(lead.location != nullptr ? lead.location->caller : nullptr), lead.command);
    }
    page_.add("</ol>");
  }

  void add_waits() {
    constexpr int kPitch = 84;
    constexpr int kWidth = 90;
    Markup arcs;
    Markup groups;
    for (int row = 0; row < std::ssize(shown_); ++row) {
      const RankState& state = diagnosis_->states[shown_[row]];
      for (int to = 0; to < std::ssize(shown_); ++to) {
        if (!state.awaits.contains(shown_[to])) continue;
        const int bend = std::max(kWidth - 36 - 14 * std::abs(to - row) - (to > row ? 10 : 0), -24);
        arcs.add("<path class=wait marker-end='url(#tip)' d='M{0} {1}C{2} {1} {2} {3} {0} {3}'/>", kWidth - 1,
                 row * kPitch + 52, bend, to * kPitch + 22);
      }
      std::string waits = state.waits.empty() ? "" : "waiting for " + state.waits[0].text;
      if (state.waits.size() > 1)
        waits = fmt::format("{}: {}; and {} more such", name_ranks_briefly(state.waits[0].ranks), waits,
                            state.waits.size() - 1);
      const std::string callers = state.location != nullptr ? state.location->describe_callers() : "";
      groups.add("<div class='group{}'><b>{}</b>: {} <span class=faint>{}</span>{}<div class=faint>{}</div></div>",
                 is_suspect(chosen_of(state.ranks)) ? " culprit" : "", name_ranks_briefly(state.ranks), state.text,
                 callers.empty() ? "" : "from " + callers, source_line(state.location), waits);
    }
    page_.add(
        "<h2>Who waits for whom</h2><div class=waits><svg width={} height={}>{}</svg><div class=groups>{}</div></div>",
        kWidth, shown_.size() * kPitch, arcs, groups);
    if (const size_t left = diagnosis_->states.size() - shown_.size())
      page_.add("<div class=faint>... and {} more groups</div>", left);
  }

  // One for each group, and while there is room for the suspects and then for the others.
  void add_lanes() {
    constexpr size_t kUsualLanes = 6;
    std::vector<Lane> lanes;
    for (const size_t state : shown_) {
      const std::vector<int>& ranks = diagnosis_->states[state].ranks;
      lanes.push_back({chosen_of(ranks), ranks.size() - 1, is_suspect(chosen_of(ranks))});
    }
    for (const bool suspects : {true, false}) {
      for (size_t group = 0; group < shown_.size() && (suspects || recording_->ranks().size() <= kUsualLanes);
           ++group) {
        for (const int rank : diagnosis_->states[shown_[group]].ranks) {
          if (lanes.size() >= kUsualLanes || rank == lanes[group].rank || is_suspect(rank) != suspects) continue;
          lanes.push_back({rank, 0, suspects});
          --lanes[group].like;
        }
      }
    }
    std::ranges::sort(lanes, {}, &Lane::rank);
    page_.add(
        "<h2>Last calls</h2><div class=wide>{}</div><div class=faint>Time runs to the right, and is not to scale. "
        "Arrows "
        "are messages, dashes tie the members of a collective, and red calls never returned.</div>",
        draw_last_calls(*recording_, *diagnosis_, lanes));
  }

  void add_stacks() {
    StackNode root;
    const auto merge = [&](const std::vector<int>& ranks, std::vector<Frame> frames) {
      StackNode* node = &root;
      std::ranges::reverse(frames);
      for (const Frame& frame : frames) {
        const auto known =
            std::ranges::find(node->inner, frame.describe(), [](const StackNode& one) { return one.frame.describe(); });
        node = known != node->inner.end() ? &*known : &node->inner.emplace_back(StackNode{frame});
        node->ranks.insert(ranks.begin(), ranks.end());
      }
    };
    if (diagnosis_->failure) merge({diagnosis_->failure->rank}, diagnosis_->failure->stack);
    for (const SharedStack& stack : diagnosis_->stacks) {
      if (!std::ranges::all_of(stack.frames, &Frame::in_runtime)) merge(stack.ranks, stack.frames);
    }
    if (root.inner.empty()) return;
    page_.add("<h2>Stacks</h2>");
    add_branches(root);
  }

  void add_branches(const StackNode& outer) {
    // Only a fork is indented, so that a deep stack stays narrow.
    const bool is_fork = outer.inner.size() > 1 || outer.ranks.empty();
    for (const StackNode& node : outer.inner) {
      if (++stack_nodes_ > kMostStackNodes) return void(page_.add("<div class=faint>...</div>"));
      const std::string ranks =
          node.ranks != outer.ranks ? name_ranks_briefly({node.ranks.begin(), node.ranks.end()}) + ": " : "";
      if (is_fork) page_.add("<ul class=stack>");
      page_.add("<li><b>{}</b><span class='{}'>{}</span>{}</li>", ranks, node.frame.in_runtime ? "faint" : "",
                node.frame.describe(), node.frame.in_runtime ? Markup() : source_line(node.frame.location));
      add_branches(node);
      if (is_fork) page_.add("</ul>");
    }
  }

  const recording::Recording* recording_;
  const Diagnosis* diagnosis_;
  std::vector<size_t> shown_;  // Among the states.
  std::map<std::string, std::string> sources_;
  size_t stack_nodes_ = 0;
  Markup page_;
};

}  // namespace

void write_page(const recording::Recording& recording, const Diagnosis& diagnosis, const fs::path& path) {
  OutputFile file(path, {"page of mpirr why", 0666, is_page});
  file.write(fmt::format("{}{}{}\n</html>\n", kPageOpening, kPageHead, Page(recording, diagnosis).run().text()));
  file.commit();
}

}  // namespace mpirr::analysis
