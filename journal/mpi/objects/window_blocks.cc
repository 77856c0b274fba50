#include "journal/mpi/objects/window_blocks.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "journal/core/memory_records.h"
#include "journal/mpi/objects/protected_memory.h"

namespace mpirr::journal::mpi {
namespace {

// All ranks of a node find the same in a shared window. So they cut it into the same parts, and put each that has
// mostly changed into the job's store. A part is a file, which is why they are few and large.
constexpr size_t kPartsOfWindow = 64;
constexpr size_t kLeastPartBlocks = (4 << 20) / kWindowBlock;
constexpr size_t kMostPartBlocks = (32 << 20) / kWindowBlock;
constexpr size_t kFewestKeptBlocks = (1 << 20) / kWindowBlock;
// A table that is filled bit by bit goes there in smaller pieces. Each does so only once, or a halo would at each step.
constexpr size_t kPiecesOfPart = 16;
constexpr size_t kIsKeptPart = 0;  // In place of a run's length.

Region region_of(Bytes blocks) { return {const_cast<std::byte*>(blocks.data()), blocks.size()}; }

void begin_run(Operation& op, const Context& window, size_t index, size_t first, size_t count) {
  for (const size_t number : {size_t{window.id}, index, first, count}) op.results.number(number);
  op.stores_for_others = true;
}

// Calls visit(first, count) for each run of stale blocks.
template <typename Visit>
void for_each_stale_run(std::span<uint64_t> hashes, Visit visit) {
  for (auto run = hashes.begin(); (run = std::find(run, hashes.end(), kStaleBlock)) != hashes.end();) {
    const auto end = std::find_if(run, hashes.end(), [](uint64_t hash) { return hash != kStaleBlock; });
    visit(static_cast<size_t>(run - hashes.begin()), static_cast<size_t>(end - run));
    run = end;
  }
}

// A replay takes only the stale blocks from the file, since another thread may be storing to the others.
bool keep_blocks(Operation& op, Context& window, size_t index, size_t first, std::span<uint64_t> hashes) {
  const Bytes part = window.exposures[index].blocks(first, hashes.size());
  std::vector<std::byte> copy(part.size());
  const uint64_t id = read_protected(part, copy.data()) ? keep_memory(copy) : 0;
  if (id == 0) return false;
  begin_run(op, window, index, first, kIsKeptPart);
  op.results.number(id);
  const Exposure kept{copy.data(), copy.size()};
  for_each_stale_run(hashes, [&](size_t start, size_t count) {
    op.results.number(count);
    op.results.number(start);
    for (size_t block = start; block < start + count; ++block) hashes[block] = hash_block(kept.blocks(block));
  });
  op.results.number(0);
  return true;
}

void keep_stale_parts(Operation& op, Context& window, size_t index) {
  Exposure& exposure = window.exposures[index];
  const size_t blocks = exposure.block_count();
  const size_t part = std::clamp(std::bit_ceil(blocks / kPartsOfWindow), kLeastPartBlocks, kMostPartBlocks);
  const size_t piece = part / kPiecesOfPart;
  const auto is_nearly_all = [](size_t stale, size_t all) { return stale >= all - all / 32; };
  const auto keep_each = [&](size_t step, auto is_wanted) {
    const size_t steps = (blocks + step - 1) / step;
    for (size_t turn = 0; turn < steps; ++turn) {
      // Each rank begins elsewhere, and so finds most parts written by the time it gets to them.
      const size_t first = (turn + steps * window.rank / window.local.size()) % steps * step;
      const std::span hashes = std::span(exposure.block_hashes).subspan(first, std::min(step, blocks - first));
      const size_t stale = std::ranges::count(hashes, kStaleBlock);
      if (is_wanted(first, stale, hashes.size()) && !keep_blocks(op, window, index, first, hashes)) return;
    }
  };
  if (static_cast<size_t>(std::ranges::count(exposure.block_hashes, kStaleBlock)) < piece / 2) return;
  exposure.kept_pieces.resize(blocks / piece + 1);

  // What is not stale may be being written, and would then differ from rank to rank. So such parts come last.
  keep_each(part,
            [&](size_t, size_t stale, size_t all) { return stale >= kFewestKeptBlocks && is_nearly_all(stale, all); });
  keep_each(piece, [&](size_t first, size_t stale, size_t) {
    if (!is_nearly_all(stale, piece) || exposure.kept_pieces[first / piece]) return false;
    exposure.kept_pieces[first / piece] = true;
    return true;
  });
  keep_each(part, [](size_t, size_t stale, size_t all) { return stale >= std::max(kFewestKeptBlocks, all / 2); });
}

void restore_shared(Operation& op, Bytes blocks, Bytes contents) {
  if (contents.size() < blocks.size()) throw Error("blocks of a shared window are cut short");
  if (!write_protected(region_of(blocks).address, contents.first(blocks.size()))) {
    op.stop_unsupported("a peer's store to a page of a shared window that cannot be made writable");
  }
}

void restore_kept(Operation& op, const Exposure& exposure, size_t first) {
  const std::string contents = kept_memory(op.results.number(0));
  if (contents.empty() || contents.size() > exposure.size - first * kWindowBlock) {
    throw Error("a part of a shared window, in the rank's directory `files`, is missing or has changed");
  }
  while (const uint64_t count = op.results.number(0, exposure.block_count())) {
    const uint64_t start = op.results.number(0, (contents.size() - 1) / kWindowBlock);
    restore_shared(op, exposure.blocks(first + start, count),
                   format::text_bytes(contents).subspan(start * kWindowBlock));
  }
}

void carry_blocks(Operation& op, const Exposure& exposure, const Region& blocks) {
  exposure.is_choice ? op.carry_choice(Choice::kFetch, blocks) : op.carry(blocks);
}

// In a rerun, peers write them again.
void skip_run(Operation& op, const Exposure* exposure) {
  const uint64_t first = op.results.number(0);
  const uint64_t count = op.results.number(0);
  if (count == kIsKeptPart) {
    op.results.number(0);
    while (op.results.number(0) != 0) op.results.number(0);
  } else if (exposure != nullptr && first < exposure->block_count()) {
    op.carry(region_of(exposure->blocks(first, count)));
  }
}

void restore_run(Operation& op, CommunicatorId id) {
  const std::vector<Context*>& windows = state().windows;
  const auto window = std::find_if(windows.begin(), windows.end(), [&](Context* each) { return each->id == id; });
  const uint64_t index = op.results.number(0);
  const Exposure* const known =
      window != windows.end() && index < (*window)->exposures.size() ? &(*window)->exposures[index] : nullptr;
  if (op.is_live() && (known == nullptr || !known->is_choice)) return skip_run(op, known);
  if (known == nullptr) op.diverge(fmt::format("window #{} to have memory", id), "none");
  const Exposure& exposure = *known;
  const uint64_t first = op.results.number(0, exposure.block_count() - 1);
  const uint64_t count = op.results.number(0, exposure.size);
  if (count == kIsKeptPart) return restore_kept(op, exposure, first);
  const Bytes blocks = exposure.blocks(first, count);
  if (!exposure.is_shared) return carry_blocks(op, exposure, region_of(blocks));
  restore_shared(op, blocks, op.unread_payload);
  op.unread_payload = op.unread_payload.subspan(blocks.size());
}

}  // namespace

void store_stale_blocks(Operation& op, Context& window, size_t index) {
  Exposure& exposure = window.exposures[index];
  if (exposure.is_shared) keep_stale_parts(op, window, index);
  for_each_stale_run(exposure.block_hashes, [&](size_t first, size_t count) {
    begin_run(op, window, index, first, count);
    Region region = region_of(exposure.blocks(first, count));
    region.block_hashes = &exposure.block_hashes[first];
    carry_blocks(op, exposure, region);
  });
}

[[gnu::noinline]] void restore_blocks(Operation& op) {
  while (const CommunicatorId id = op.results.number(0, UINT32_MAX)) restore_run(op, id);
}

}  // namespace mpirr::journal::mpi
