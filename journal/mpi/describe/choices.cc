// Data that a rerun may get otherwise although every rank does the same, and so must find in any journal.

#include "journal/mpi/describe/operation.h"
#include "journal/mpi/objects/digest.h"
#include "journal/mpi/objects/windows.h"

namespace mpirr::journal::mpi {
namespace {

// Norms, energies and time steps, on which programs branch. docs/rerun.md states it.
constexpr uint64_t kLargestKeptSum = 256;

}  // namespace

[[gnu::noinline]] void Operation::carry_choice(Choice choice, Region region, uint64_t most) {
  region.shorten(most);
  if (region.bytes == 0) return;
  const bool is_small = region.bytes <= (choice == Choice::kSum ? kLargestKeptSum : kLargestKeptFetch);
  each_way([&] { serves() ? serve_choice(choice, region, is_small) : store_choice(region, is_small); });
}

void Operation::store_choice(const Region& region, bool is_small) {
  mark(Mark::kHasChoices);
  if (!is_small) {
    details.choice_digest = results.word(digest_of({&region, 1}).value_or(0)) >> 36;
    return store(region, UINT64_MAX);
  }
  const bool is_on_host = region.memory == Memory::kHost;
  if (auto copy = is_on_host ? std::nullopt : HostCopy::of(region)) return store_choice(copy->region(), is_small);
  if (!is_on_host || !can_pack(region) || !is_readable(region)) {
    results.text({});
    return cannot_replay(is_on_host ? kUnreadableBuffer : kUncopiedBuffer);
  }
  choice_start = results.written().size() + 1;
  results.text(format::as_text(RegionReader({&region, 1}).next()));
  if (!state().windows.empty()) note_delivery(region);
}

void Operation::serve_choice(Choice choice, const Region& region, bool is_small) {
  const bool is_among_results = is_marked(Mark::kHasChoices);
  if (!is_small) {
    const uint64_t recorded = is_among_results ? results.word(0) : 0;
    if (is_live() && recorded != 0 && digest_of({&region, 1}) != recorded) {
      call->differ(choice == Choice::kSum ? "the result of the reduction differs from the recording"
                                          : "the data that the rank fetches or reads differs from the recording");
    }
    return restore(region, UINT64_MAX);
  }
  const Bytes recorded = is_among_results ? format::text_bytes(results.text({})) : take_payload(region.bytes);
  if (is_live() && (recorded.empty() || (choice == Choice::kSum && reruns_rebuilt()))) return;
  if (recorded.size() != region.bytes) {
    diverge(fmt::format("room for {} bytes", recorded.size()), fmt::format("a buffer of {}", region.bytes));
  }
  hand_over(region, recorded);
}

}  // namespace mpirr::journal::mpi
