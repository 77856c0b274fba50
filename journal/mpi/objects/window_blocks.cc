#include "journal/mpi/objects/window_blocks.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "journal/core/memory_records.h"

namespace mpirr::journal::mpi {
namespace {

// All ranks of a node find the same in a shared window. So they cut it into the same parts, and put each that has
// mostly changed into the job's store. A part is a file, which is why they are few and large.
constexpr size_t kPartsOfWindow = 64;
constexpr size_t kLeastPartBlocks = (4 << 20) / kWindowBlock;
constexpr size_t kMostPartBlocks = (32 << 20) / kWindowBlock;
constexpr size_t kFewestKeptBlocks = (1 << 20) / kWindowBlock;
constexpr size_t kIsKeptPart = 0;  // In place of a run's length.

Region region_of(Bytes blocks) { return {const_cast<std::byte*>(blocks.data()), blocks.size()}; }

void begin_run(Operation& op, const Context& window, size_t index, size_t first, size_t count) {
  for (const size_t number : {size_t{window.id}, index, first, count}) op.results.number(number);
  op.stores_for_others = true;
}

void keep_stale_parts(Operation& op, Context& window, size_t index) {
  Exposure& exposure = window.exposures[index];
  const size_t blocks = exposure.block_count();
  const size_t step = std::clamp(std::bit_ceil(blocks / kPartsOfWindow), kLeastPartBlocks, kMostPartBlocks);
  const size_t parts = (blocks + step - 1) / step;
  std::vector<std::byte> copy;
  for (size_t turn = 0; turn < parts; ++turn) {
    // Each rank begins elsewhere, and so finds most parts written by the time it gets to them.
    const size_t first = (turn + parts * window.rank / window.local.size()) % parts * step;
    const std::span hashes = std::span(exposure.block_hashes).subspan(first, std::min(step, blocks - first));
    const size_t stale = std::ranges::count(hashes, kStaleBlock);
    if (stale < std::max(kFewestKeptBlocks, hashes.size() / 2)) continue;
    const Bytes part = exposure.blocks(first, step);
    copy.assign(part.begin(), part.end());
    const uint64_t id = keep_memory(copy);
    if (id == 0) return;
    const Exposure kept{copy.data(), copy.size()};
    for (size_t block = 0; block < hashes.size(); ++block) hashes[block] = hash_block(kept.blocks(block));
    begin_run(op, window, index, first, kIsKeptPart);
    op.results.number(id);
  }
}

void restore_run(Operation& op, CommunicatorId id) {
  const std::vector<Context*>& windows = state().windows;
  const auto window = std::find_if(windows.begin(), windows.end(), [&](Context* each) { return each->id == id; });
  const uint64_t index = op.results.number(0);
  if (window == windows.end() || index >= (*window)->exposures.size()) {
    op.diverge(fmt::format("window #{} to have memory", id), "none");
  }
  const Exposure& exposure = (*window)->exposures[index];
  const uint64_t first = op.results.number(0, exposure.block_count() - 1);
  const uint64_t count = op.results.number(0, exposure.size);
  if (count != kIsKeptPart) return op.carry(region_of(exposure.blocks(first, count)));
  if (!restore_memory(op.results.number(0), std::span(exposure.address, exposure.size).subspan(first * kWindowBlock))) {
    throw Error("a part of a shared window, in the rank's directory `files`, is missing or has changed");
  }
}

}  // namespace

void store_stale_blocks(Operation& op, Context& window, size_t index) {
  Exposure& exposure = window.exposures[index];
  if (exposure.is_shared) keep_stale_parts(op, window, index);
  std::vector<uint64_t>& hashes = exposure.block_hashes;
  for (auto run = hashes.begin(); (run = std::find(run, hashes.end(), kStaleBlock)) != hashes.end();) {
    const auto end = std::find_if(run, hashes.end(), [](uint64_t hash) { return hash != kStaleBlock; });
    const size_t first = run - hashes.begin();
    const size_t count = end - run;
    begin_run(op, window, index, first, count);
    Region region = region_of(exposure.blocks(first, count));
    region.block_hashes = &*run;
    op.carry(region);
    run = end;
  }
}

[[gnu::noinline]] void restore_blocks(Operation& op) {
  while (const CommunicatorId id = op.results.number(0, UINT32_MAX)) restore_run(op, id);
}

}  // namespace mpirr::journal::mpi
