#include <deque>

#include "analysis/happens_before.h"
#include "analysis/inspection.h"
#include "analysis/page.h"

namespace mpirr::analysis {
namespace {

constexpr size_t kCallsPerLane = 6;
constexpr int kLanePitch = 62;
constexpr int kBoxHeight = 32;
constexpr int kLeastBoxWidth = 86;
constexpr int kLeftMargin = 110;

struct Box {
  format::CallRecord call;
  std::string title;
  std::string place;
  int row = 0;
  int64_t start_ns = 0;  // On its host's wall clock.
  int64_t end_ns = INT64_MAX;
  int left = 0;
  int right = 0;
  std::string peers;  // That have no lane.

  [[nodiscard]] int top() const { return 8 + row * kLanePitch; }
};
using Boxes = std::map<std::pair<int, uint64_t>, Box>;  // By rank and call.

// "comm.c:8 < 40", since all calls may come through one wrapper.
std::string brief_place(const symbols::SourceLocation& location) {
  const symbols::SourceLocation* caller = location.caller;
  if (caller == nullptr || caller->line == 0) return location.describe();
  return fmt::format("{} < {}", location.describe(),
                     caller->file == location.file ? std::to_string(caller->line) : caller->describe());
}

void add_boxes(Boxes& boxes, const recording::RecordedRank& rank, int row, symbols::SourceResolver& resolver) try {
  RankJournal journal(rank, resolver);
  std::deque<format::CallRecord> last;
  format::CallReader calls(journal.reader(), format::Extent::kLastCalls);
  while (const format::CallRecord* call = calls.next()) {
    if (call->kind == format::CallKind::kLocal) continue;
    if (call->failed_poll && !last.empty() && last.back().failed_poll && last.back().site == call->site) {
      last.back().repeats += call->repeats;
      last.back().end_ns = call->end_ns;
      continue;
    }
    last.push_back(*call);
    if (last.size() > kCallsPerLane) last.pop_front();
  }
  const uint64_t start_ns = journal.reader().header().start_unix_ns;
  for (const format::CallRecord& call : last) {
    const symbols::SourceLocation& location = journal.locate(call.site);
    boxes[{journal.rank(), call.number}] = {
        call,
        fmt::format("call {}: {} at {}", call.number, journal.describe(call, calls), location.describe_with_callers()),
        brief_place(location),
        row,
        static_cast<int64_t>(start_ns + call.start_ns),
        call.finished ? static_cast<int64_t>(start_ns + std::max(call.start_ns, call.end_ns)) : INT64_MAX};
  }
} catch (const Error&) {
  return;  // The page says that the journal is missing or damaged.
}

// Keeps the order of all moments, and gives each box room for its words. Returns the width.
int lay_out(Boxes& boxes) {
  std::vector<std::tuple<int64_t, uint64_t, bool, Box*>> moments;
  for (auto& [key, box] : boxes) {
    moments.emplace_back(box.start_ns, box.call.number, false, &box);
    moments.emplace_back(box.end_ns, box.call.number, true, &box);
  }
  std::ranges::sort(moments);
  int x = kLeftMargin;
  for (const auto& [time, number, is_end, box] : moments) {
    const int wanted = std::clamp(6 * static_cast<int>(box->place.size()) + 8, kLeastBoxWidth, 2 * kLeastBoxWidth);
    x = is_end ? std::max(x + 1, box->left + wanted) : x + 4;
    (is_end ? box->right : box->left) = x;
  }
  for (auto& [key, box] : boxes) box.right = box.call.finished ? box.right : x;
  return x + 8;
}

class Links : public Observer {
 public:
  explicit Links(Boxes& boxes) : boxes_(&boxes) {}

  void received(const Delivery& delivery, const Step& done) override {
    Box* from = find(*delivery.send);
    Box* to = find(done);
    if (from != nullptr && to != nullptr) {
      const bool is_down = to->row > from->row;
      markup.add("<path marker-end='url(#tip)' d='M{} {}L{} {}'/>", from->left + 12,
                 from->top() + (is_down ? kBoxHeight : 0), to->right - 12, to->top() + (is_down ? 0 : kBoxHeight));
    } else if (from != nullptr) {
      name_peer(*from, fmt::format("to {}", done.rank));
    } else if (to != nullptr) {
      name_peer(*to, fmt::format("from {}", delivery.send->rank));
    }
  }

  void joined(const Meeting& meeting, const Step& join) override {
    if (const Box* box = find(join)) members_[{join.context, meeting.position}][box->row] = box;
  }

  void draw_ties() {
    for (const auto& [collective, rows] : members_) {
      const Box* above = nullptr;
      for (const auto& [row, box] : rows) {
        if (above != nullptr)
          markup.add("<path class=tie d='M{} {}L{} {}'/>", above->right - 24, above->top() + kBoxHeight,
                     box->right - 24, box->top());
        above = box;
      }
    }
  }

  Markup markup;

 private:
  Box* find(const Step& step) {
    const auto found = boxes_->find({step.rank, step.call});
    return found != boxes_->end() ? &found->second : nullptr;
  }
  static void name_peer(Box& box, const std::string& peer) {
    if (!box.peers.ends_with("..."))
      box.peers += box.peers.empty() ? peer : box.peers.size() < 10 ? ", " + peer : "...";
  }

  Boxes* boxes_;
  std::map<std::pair<uint32_t, uint64_t>, std::map<int, const Box*>> members_;
};

// An SVG element cuts off what does not fit it.
Markup draw_box(const Box& box) {
  const format::CallRecord& call = box.call;
  const bool is_collective = call.kind == format::CallKind::kCollective;
  const std::string times = call.failed_poll ? fmt::format(" x{}", call.repeats) : "";
  Markup markup;
  markup.add("<g><title>{}</title><rect class='{}' x={} y={} width={} height={} rx='3'/>", box.title,
             !call.finished  ? "open"
             : is_collective ? "collective"
                             : "",
             box.left, box.top(), box.right - box.left, kBoxHeight);
  markup.add("<svg x={} y={} width={} height={}><text y=14>{}{}</text><text class=small y=27>{}</text></svg>",
             box.left + 4, box.top(), box.right - box.left - 6, kBoxHeight,
             call.function.substr(call.function.find('_') + 1), times, box.place);
  return markup.add("<text class=small x={} y={}>{}</text></g>", box.left + 4, box.top() + kBoxHeight + 11, box.peers);
}

Markup draw_axis(const Boxes& boxes, int64_t start_ns, int y, int width) {
  std::map<int, int64_t> times;
  for (const auto& [key, box] : boxes) times[box.left] = box.start_ns;
  Markup axis;
  axis.add("<path class=axis d='M{} {}H{}'/>", kLeftMargin, y, width);
  int next = 0;
  for (const auto& [x, time] : times) {
    if (x < next) continue;
    axis.add("<path class=axis d='M{0} {1}v5'/><text class=small x={0} y={2}>{3:.6f} s</text>", x, y, y + 16,
             (static_cast<double>(time) - static_cast<double>(start_ns)) / 1e9);
    next = x + kLeastBoxWidth;
  }
  return axis;
}

}  // namespace

Markup draw_last_calls(const recording::Recording& recording, const Diagnosis& diagnosis,
                       const std::vector<Lane>& lanes) {
  Boxes boxes;
  Markup picture;
  for (int row = 0; row < std::ssize(lanes); ++row) {
    const auto [rank, like, is_culprit] = lanes[row];
    add_boxes(boxes, recording.rank(rank), row, *diagnosis.resolver);
    picture.add("<text class='{}' y={}>rank {}</text><text class=small y={}>{}</text>", is_culprit ? "bad" : "",
                row * kLanePitch + 22, rank, row * kLanePitch + 35,
                like != 0 ? fmt::format("and {} like it", like) : "");
  }
  const int width = lay_out(boxes);
  const int height = static_cast<int>(lanes.size()) * kLanePitch;
  Links links(boxes);
  walk(diagnosis.inspection->history(), {&links});
  links.draw_ties();
  picture.add("{}{}", draw_axis(boxes, recording.job().time_ns, height, width), links.markup);
  for (const auto& [key, box] : boxes) picture.add("{}", draw_box(box));
  return Markup().add("<svg viewBox='0 0 {0} {1}' style='width: min({0}px, max(100%, {2}px))'>{3}</svg>", width,
                      height + 22, width * 3 / 4, picture);
}

}  // namespace mpirr::analysis
