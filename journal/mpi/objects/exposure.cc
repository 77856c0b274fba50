#include "journal/mpi/objects/exposure.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/interpose.h"
#include "journal/mpi/objects/protected_memory.h"

namespace mpirr::journal::mpi {
namespace {

// Less is quicker to read than to ask about.
constexpr size_t kSmallestSparedMemory = 64 << 10;

constexpr std::array<std::byte, kWindowBlock> kZeros{};

bool has_swap() {
  struct sysinfo system {};
  return sysinfo(&system) != 0 || system.totalswap != 0;
}

[[gnu::noinline]] bool has_hash(Bytes protected_block, uint64_t hash) {
  std::array<std::byte, kWindowBlock> copy;
  return read_protected(protected_block, copy.data()) && hash_block(Bytes(copy).first(protected_block.size())) == hash;
}

}  // namespace

void UnmapDecoy::operator()(std::byte* page) const { munmap(page, kPage); }

Decoy make_decoy() {
  static_assert(kLargestKeptFetch <= kPage);
  void* page = mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return Decoy(page != MAP_FAILED ? static_cast<std::byte*>(page) : nullptr);
}

UntouchedPages::UntouchedPages(Bytes memory, bool is_new) : first_page_(key_of(memory.data()) / kPage) {
  const ErrnoKeeper keeper;
  if (memory.size() < kSmallestSparedMemory || (!is_new && has_swap())) return;
  resident_.resize(key_of(&memory.back()) / kPage + 1 - first_page_);
  if (mincore(handle_of<void*>(first_page_ * kPage), resident_.size() * kPage, resident_.data()) != 0)
    resident_.clear();
}

bool UntouchedPages::hold(Bytes part) const {
  const auto is_resident = [&](const std::byte& at) { return (resident_[key_of(&at) / kPage - first_page_] & 1) != 0; };
  return !resident_.empty() && !is_resident(part.front()) && !is_resident(part.back());
}

Bytes Exposure::blocks(size_t first, size_t count) const {
  const size_t offset = first * kWindowBlock;
  return {address + offset, std::min(count * kWindowBlock, size - offset)};
}

Bytes Exposure::part_of(Bytes range) const {
  const uintptr_t begin = std::max(key_of(range.data()), key_of(address));
  const uintptr_t end = std::min(key_of(range.data()) + range.size(), key_of(address) + size);
  return begin < end ? Bytes(handle_of<const std::byte*>(begin), end - begin) : Bytes();
}

void Exposure::compare_with_zeros() {
  block_hashes.assign(block_count(), hash_block(kZeros));
  block_hashes.back() = hash_block(Bytes(kZeros).first(blocks(block_count() - 1).size()));
  compare_all(kStaleBlock, true);
}

void Exposure::compare(size_t block, uint64_t mark) {
  uint64_t& hash = block_hashes[block];
  if (hash == kStaleBlock || hash == mark) return;
  const Bytes bytes = blocks(block);
  const bool is_same =
      hash != kRewrittenBlock &&
      (!is_shared || can_read(bytes.data(), bytes.size()) ? hash == hash_block(bytes) : has_hash(bytes, hash));
  if (!is_same) hash = mark;
}

void Exposure::compare_all(uint64_t mark, bool is_new) {
  static const uint64_t zeros = hash_block(kZeros);
  const bool may_spare = (is_new || is_shared) && std::ranges::find(block_hashes, zeros) != block_hashes.end();
  const UntouchedPages untouched({address, may_spare ? size : 0}, is_new);
  for (size_t block = 0; block < block_hashes.size(); ++block) {
    if (block_hashes[block] != zeros || !untouched.hold(blocks(block))) compare(block, mark);
  }
}

bool is_zero(Bytes bytes) { return std::memcmp(bytes.data(), kZeros.data(), bytes.size()) == 0; }

}  // namespace mpirr::journal::mpi
