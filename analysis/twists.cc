#include "analysis/twists.h"

#include "base/error.h"
#include "base/quantities.h"
#include "base/text.h"

namespace mpirr::analysis {

void TwistLog::begin_rank(const RankJournal& journal, const format::CallReader& /*calls*/) {
  using format::Twist;
  constexpr size_t kMostKept = 200'000;
  for (const format::Remark& remark : journal.remarks()) {
    if (remark.kind != format::Remark::Kind::kTwist || remark.text.size() < sizeof(Twist)) continue;
    Twist twist;
    std::copy_n(remark.text.data(), sizeof twist, reinterpret_cast<char*>(&twist));
    if (static_cast<size_t>(twist.kind) >= Twist::kKinds || all_.size() == kMostKept) continue;
    if (twist.rank == Twist::kEveryRank) {
      if (std::ranges::count(shared_, twist) != 0) continue;
      shared_.push_back(twist);
    }
    std::string_view words = std::string_view(remark.text).substr(sizeof twist);
    const std::string_view subject = take_word(words, '\0');
    const bool has_site = remark.site != format::CallSite{};
    all_.push_back({twist, has_site ? std::optional(sites_->add(journal, "", remark.site)) : std::nullopt,
                    printable(subject), printable(words)});
    seed_ = remark.number;
  }
}

ChaosSummary TwistLog::summarize() const {
  constexpr size_t kMostDescribed = 8;
  ChaosSummary summary{seed_, all_.size()};
  if (all_.size() > kMostDescribed) return summary;
  for (const MadeTwist& made : all_) {
    std::string text = describe(made);
    if (std::ranges::count(summary.choices, text) == 0) summary.choices.push_back(std::move(text));
  }
  return summary;
}

std::string TwistLog::describe(const MadeTwist& made) const {
  using enum format::Twist::Kind;
  const format::Twist& twist = made.twist;
  if (twist.kind == kSynchronized) return fmt::format("{} lets no rank leave before all have come", made.subject);
  const std::string place = made.site ? " at " + sites_->location(*made.site).describe_with_callers() : "";
  if (twist.kind == kSwitch)
    return fmt::format("a thread of rank {} is interrupted{}, and others run", twist.rank, place);
  const std::string call = fmt::format("rank {}'s {}{}", twist.rank, made.subject, place);
  const std::string again = twist.span == format::Twist::Span::kAsSeeded ? ", and likewise many times more" : "";
  switch (twist.kind) {
    case kFailedPoll: return fmt::format("{} finds nothing at first{}", call, again);
    case kUnbuffered: return fmt::format("{} is not buffered{}", call, again);
    case kLateSend: return fmt::format("{} reads its buffer late{}", call, again);
    case kEarlyReceive: return fmt::format("{} fills its buffer at once{}", call, again);
    case kPauseBefore:
    case kPauseAfter:
      return fmt::format("rank {} loses {} {} its {}{}{}", twist.rank,
                         format_duration(std::chrono::microseconds(twist.wait_us)),
                         twist.kind == kPauseBefore ? "before" : "after", made.subject, place, again);
    default: return fmt::format("{} {}{}", call, made.detail, again);
  }
}

}  // namespace mpirr::analysis
