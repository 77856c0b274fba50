#include "analysis/collectives.h"

#include <algorithm>
#include <array>

#include "analysis/rank_journal.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"

namespace mpirr::analysis {
namespace {

// A digest of what MPI requires to be the same in all members.
uint32_t signature_of(const Operation& collective, const format::CallRecord& call) {
  // The two groups of an intercommunicator differ in root and size, and each rank has its own share of a file.
  const bool is_symmetric = collective.communicator->remote.empty() &&
                            collective.communicator->kind == format::Communicator::Kind::kCommunicator;
  const std::array<uint64_t, 4> arguments = {
      static_cast<uint64_t>(call.form), is_symmetric ? static_cast<uint64_t>(call.reduction) : 0,
      is_symmetric ? static_cast<uint64_t>(call.root.value_or(0)) : 0, is_symmetric ? call.bytes.value_or(0) : 0};
  const uint64_t name = format::checksum(format::text_bytes(format::operation_name(call)), 0);
  return static_cast<uint32_t>(format::checksum(format::bytes_of(arguments), name));
}

// Adds what the rank called at the `wanted` mismatches that it has reached.
void add_variants(const recording::RecordedRank& rank, ptrdiff_t wanted, symbols::SourceResolver& resolver,
                  std::map<uint64_t, Mismatch>& mismatches) {
  RankJournal journal(rank, resolver);
  const auto begun = [&](const Operation& operation, const format::CallRecord& by) {
    if (operation.kind != Operation::Kind::kCollective || !operation.is_comparable) return;
    const auto mismatch = mismatches.find(operation.context);
    if (mismatch == mismatches.end() || mismatch->second.position != operation.position) return;
    --wanted;

    const uint32_t signature = signature_of(operation, by);
    const symbols::SourceLocation* location = &journal.locate(by.site);
    std::vector<Mismatch::Variant>& variants = mismatch->second.variants;
    auto variant = std::ranges::find_if(variants, [&](const Mismatch::Variant& known) {
      return known.signature == signature && known.location == location;
    });
    if (variant == variants.end()) {
      format::CallHead shown = by;
      shown.communicator = format::kNoCommunicator;  // Its number means nothing to another rank.
      variant = variants.insert(variant, {{}, format::describe(shown), location, signature, by.number});
    }
    variant->ranks.push_back(rank.start.rank);
  };
  OperationReader operations(
      journal.reader(), begun, [](const auto&...) {}, format::Extent::kWithSummary);
  while (wanted > 0 && operations.next() != nullptr) continue;
}

std::vector<int> outvoted_ranks(const std::vector<Mismatch::Variant>& variants) {
  std::map<uint32_t, size_t> votes;
  size_t most = 0;
  for (const Mismatch::Variant& variant : variants)
    most = std::max(most, votes[variant.signature] += variant.ranks.size());
  const bool is_tie = std::ranges::count_if(votes, [&](const auto& vote) { return vote.second == most; }) > 1;

  std::vector<int> ranks;
  for (const Mismatch::Variant& variant : variants) {
    if (is_tie || votes[variant.signature] < most)
      ranks.insert(ranks.end(), variant.ranks.begin(), variant.ranks.end());
  }
  std::ranges::sort(ranks);
  return ranks;
}

}  // namespace

void CollectiveLedger::add(const Operation& collective, const format::CallRecord& call) {
  // A persistent collective was compared when it was set up.
  if (call.kind == format::CallKind::kStart || !collective.is_comparable) return;
  const auto mismatch = first_mismatches_.find(collective.context);
  if (mismatch != first_mismatches_.end() && mismatch->second <= collective.position) return;

  auto& runs = series_[collective.context].signatures;
  auto run = runs.upper_bound(collective.position);
  if (run != runs.begin()) --run;
  if (run == runs.end() || collective.position < run->first || collective.position - run->first > run->second.size()) {
    run = runs.try_emplace(collective.position).first;
  }
  auto& [first, signatures] = *run;
  const uint32_t signature = signature_of(collective, call);
  if (collective.position - first == signatures.size()) {
    signatures.push_back(signature);
  } else if (signatures[collective.position - first] != signature) {
    first_mismatches_[collective.context] = collective.position;
  }
}

void CollectiveLedger::add_counts(int rank, const std::unordered_map<uint64_t, uint64_t>& counts) {
  for (const auto& [context, count] : counts) series_[context].counts.emplace_back(rank, count);
}

bool CollectiveLedger::has_begun(int rank, uint64_t context, uint64_t position) const {
  const auto series = series_.find(context);
  if (series == series_.end()) return false;
  const auto& counts = series->second.counts;
  const auto count = std::ranges::lower_bound(counts, std::pair(rank, uint64_t{0}));
  return count != counts.end() && count->first == rank && count->second > position;
}

std::map<uint64_t, Mismatch> find_mismatches(const CollectiveLedger& ledger,
                                             const std::vector<const recording::RecordedRank*>& ranks,
                                             symbols::SourceResolver& resolver) {
  std::map<uint64_t, Mismatch> mismatches;
  for (const auto& [context, position] : ledger.first_mismatches()) mismatches[context].position = position;
  for (const recording::RecordedRank* rank : ranks) {
    const auto wanted = std::ranges::count_if(ledger.first_mismatches(), [&](const auto& mismatch) {
      return ledger.has_begun(rank->start.rank, mismatch.first, mismatch.second);
    });
    if (wanted > 0) add_variants(*rank, wanted, resolver, mismatches);
  }
  for (auto& [context, mismatch] : mismatches) mismatch.odd_ranks = outvoted_ranks(mismatch.variants);
  // The rank that differed may have a journal that turned out to be damaged.
  std::erase_if(mismatches, [](const auto& entry) { return entry.second.odd_ranks.empty(); });
  return mismatches;
}

}  // namespace mpirr::analysis
