#include "analysis/matching_checks.h"

#include <fmt/format.h>

#include "analysis/rank_states.h"
#include "analysis/signatures.h"
#include "base/text.h"

namespace mpirr::analysis {

void check_types(Findings& findings, const CallPlace& sender, std::string_view sent, const CallPlace& receiver,
                 std::string_view received, uint64_t bytes) {
  const std::optional<Finding::Severity> severity = compare_signatures(sent, received, bytes);
  if (!severity) return;
  const bool is_one_call = sender.rank == receiver.rank && sender.call == receiver.call;
  const auto text = [&] {
    return fmt::format("{} sends {}, which {} receives as {}.", findings.describe_first(sender),
                       describe_signature(sent), is_one_call ? "it" : findings.describe(receiver),
                       describe_signature(received));
  };
  findings
      .add(severity == Finding::Severity::kError ? "type-mismatch" : "untyped", *severity, receiver, sender.site, text)
      .ranks.insert(sender.rank);
}

void MatchingChecks::matched(const Delivery& delivery) {
  if (!delivery.is_certain) return;
  const Step& send = *delivery.send;
  const Step& receive = *delivery.receive;
  if (send.bytes > receive.bytes) check_room(send, receive);
  if (send.type == receive.type) return;
  check_types(*findings_, place_of(send), history_->types[send.type], place_of(receive), history_->types[receive.type],
              send.bytes);
}

void MatchingChecks::check_room(const Step& send, const Step& receive) {
  if (send.bytes <= receive.bytes || history_->sites.function(receive.site).ends_with("probe")) return;
  findings_
      ->error("truncation", place_of(receive), send.site,
              [&] {
                return fmt::format("{} sends {} bytes, but {} has room for {} (MPI_ERR_TRUNCATE).",
                                   findings_->describe_first(place_of(send)), send.bytes,
                                   findings_->describe(place_of(receive)), receive.bytes);
              })
      .ranks.insert(send.rank);
}

// Only if the rank has died in that receive is it known to have met a message.
void MatchingChecks::never_received(const Delivery& delivery, const Step* wildcard) {
  if (wildcard == nullptr || job_->find(wildcard->rank)->error.empty()) return;
  check_room(*delivery.send, *wildcard);
}

void MatchingChecks::joined(const Meeting& meeting, const Step& join) {
  const History::Context& context = history_->contexts[join.context];
  const auto mismatch = job_->collectives.first_mismatches().find(context.identity);
  if (mismatch != job_->collectives.first_mismatches().end() && mismatch->second <= meeting.position) return;
  if (meeting.joined == 1 && meeting.expected < context.ranks.size()) check_absent(meeting, join);

  Agreement& agreement = agreements_[meeting.slot];
  if (meeting.joined == 1) agreement = {};
  if (join.type != 0 && !agreement.sender) agreement.sender = join;
  if (join.tag != 0 && !agreement.receiver) agreement.receiver = join;
  const auto compare = [&](const Step& sender, const Step& receiver) {
    // Where shares differ, so may the types that one member uses for one peer and another.
    if (sender.type == receiver.tag || sender.is(Event::kHasBalance)) return;
    check_types(*findings_, place_of(sender), history_->types[sender.type], place_of(receiver),
                history_->types[receiver.tag], sender.bytes);
  };
  if (agreement.receiver) compare(join, *agreement.receiver);
  if (agreement.sender && agreement.sender->rank != join.rank) compare(*agreement.sender, join);

  if (join.is(Event::kHasBalance)) agreement.balance += format::unzigzag(join.bytes);
  const bool blocks = !history_->sites.function(join.site).starts_with("MPI_I");
  agreement.is_whole &= join.is(Event::kBlocks) || !blocks;
  if (meeting.joined < job_->count_members(context.identity) || !agreement.is_whole || agreement.balance == 0) return;
  findings_
      ->error("collective-mismatch", place_of(join), 0,
              [&] {
                return fmt::format("In {} on {}, the members send {} bytes {} than they receive.",
                                   findings_->sites().describe(join.site), job_->name_context(context.identity),
                                   std::abs(agreement.balance), agreement.balance > 0 ? "more" : "fewer");
              })
      .ranks.insert(context.ranks.begin(), context.ranks.end());
}

void MatchingChecks::check_absent(const Meeting& meeting, const Step& join) {
  if (join.is(Event::kIsBuffered) || !skipped_in_.insert(join.context).second) return;
  const History::Context& context = history_->contexts[join.context];
  std::vector<int> absent;
  for (size_t member = 0; member < context.ranks.size(); ++member) {
    const bool has_finished = history_->ranks[history_->find(context.ranks[member])].finalize_call != 0;
    if (has_finished && context.joins[member] <= meeting.position) absent.push_back(context.ranks[member]);
  }
  if (absent.empty()) return;
  findings_
      ->error("skipped-collective", place_of(join), 0,
              [&] {
                return fmt::format("{} on {} was skipped by {}, which went on to MPI_Finalize.",
                                   findings_->describe_first(place_of(join)), job_->name_context(context.identity),
                                   name_ranks_briefly(absent));
              })
      .ranks.insert(absent.begin(), absent.end());
}

void MatchingChecks::would_deadlock(std::span<const Step> cycle) {
  constexpr size_t kMostNamed = 4;
  // A message that is never received is an error of its own.
  for (const Step& step : cycle) {
    const auto channel =
        job_->channels.find({step.peer, step.rank, history_->contexts[step.context].identity, step.tag});
    if (step.kind == Event::Kind::kSend && channel != job_->channels.end() &&
        channel->second.last_send.number == step.call)
      return;
  }
  const auto [first, last] = std::ranges::minmax_element(cycle, {}, &Step::site);
  Finding& finding = findings_->error("hidden-deadlock", place_of(*first), last->site, [&, first = first] {
    const bool has_send = std::ranges::count(cycle, Event::Kind::kSend, &Step::kind) > 0;
    std::vector<std::string> waits;
    for (size_t i = 0; i < std::min(cycle.size(), kMostNamed); ++i) {
      const size_t at = first - cycle.begin() + i;
      waits.push_back(fmt::format("{} waits for rank {}", findings_->describe(place_of(cycle[at % cycle.size()])),
                                  cycle[(at + 1) % cycle.size()].rank));
    }
    if (cycle.size() > kMostNamed) waits.push_back(fmt::format("and so on through {} ranks", cycle.size()));
    return fmt::format("The job deadlocks if the library {}, as MPI allows: {}.",
                       has_send ? "does not buffer a send" : "makes a collective wait for all members",
                       join(waits, "; "));
  });
  for (const Step& step : cycle) finding.ranks.insert(step.rank);
}

}  // namespace mpirr::analysis
