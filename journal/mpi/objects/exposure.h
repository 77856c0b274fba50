// Memory that peers may write to through a window. A recording knows, block by block, what a replay will hold there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "journal/mpi/objects/regions.h"

namespace mpirr::journal::mpi {

inline constexpr size_t kPage = 4096;

// In place of a hash: the rank has written to the block, which its replay does too. A peer may then undo that.
inline constexpr uint64_t kRewrittenBlock = 2;

// Says which memory is known to be zero without being read. Reading would allocate a shared page, and on this rank's
// NUMA node rather than on that of the rank which is about to fill it.
class UntouchedPages {
 public:
  // A page that is swapped out looks untouched, so this knows nothing where there is swap, unless the memory `is_new`.
  UntouchedPages(Bytes memory, bool is_new);
  // `part` is at most a page long.
  [[nodiscard]] bool hold(Bytes part) const;

 private:
  uintptr_t first_page_;
  std::vector<unsigned char> resident_;
};

// The contents of a window up to this size are a choice (state.h): it is a counter, a lock or a flag, and what it
// holds depends on which peer came first. docs/rerun.md states it.
inline constexpr size_t kLargestKeptFetch = 1024;

// In a rerun, the program's view of such a window comes from the journal alone. So either the program or the library
// gets this page, in place of the memory that the other has.
struct UnmapDecoy {
  void operator()(std::byte* page) const;
};
using Decoy = std::unique_ptr<std::byte, UnmapDecoy>;
Decoy make_decoy();  // Null if there is no memory.

struct Exposure {
  [[nodiscard]] size_t block_count() const { return (size + kWindowBlock - 1) / kWindowBlock; }
  [[nodiscard]] Bytes blocks(size_t first, size_t count = 1) const;
  [[nodiscard]] Bytes part_of(Bytes range) const;  // That lies in this memory.

  // For memory that the library has just allocated, and a replay gets cleared. Blocks that are not zero become stale.
  void compare_with_zeros();
  // Gives `mark` to the block, or to each, that is not as a replay will have it. A stale one stays so.
  void compare(size_t block, uint64_t mark);
  void compare_all(uint64_t mark, bool is_new = false);

  std::byte* address = nullptr;
  size_t size = 0;
  std::vector<uint64_t> block_hashes;  // Only while recording.
  bool is_shared = false;              // Peers have it mapped, or had when it was recorded.
  bool is_choice = false;
  std::vector<bool> kept_pieces;  // See window_blocks.cc.
};

// Of at most a block.
bool is_zero(Bytes bytes);

}  // namespace mpirr::journal::mpi
