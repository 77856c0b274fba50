// The memory that a call reads or writes, and the bytes that stand for it in the journal.
//
// Memory without gaps is stored as it lies. Anything else goes through the library's MPI_Pack and MPI_Unpack, a piece
// at a time, so gaps are neither read nor written. All of this needs the state's lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "format/journal_writer.h"
#include "journal/mpi/library.h"
#include "journal/mpi/objects/gpu_runtimes.h"
#include "journal/mpi/objects/handle_map.h"

namespace mpirr::journal::mpi {

using format::Bytes;

// A buffer as MPI's functions take it.
struct Data {
  const void* buffer = nullptr;
  int64_t count = 0;
  MPI_Datatype type = MPI_DATATYPE_NULL;
};

// Where the packed form of a datatype holds bytes that mean nothing. They recur with a period.
struct Padding {
  uint32_t period = 0;
  std::vector<uint32_t> offsets;
};

struct Layout : Counted<Layout> {
  explicit Layout(MPI_Datatype datatype);
  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;
  ~Layout();

  MPI_Datatype type;
  bool owns_type = false;
  MPI_Count size = 0;
  MPI_Count extent = 0;
  MPI_Count first_byte = 0;
  MPI_Count span = 0;                 // From an element's first byte to its last.
  uint64_t longest_range = 0;         // So many bytes of elements have no gap in memory.
  std::optional<Padding> padding;     // Found when it is first sent.
  std::optional<uint64_t> signature;  // See signatures.h.
};

// `type` is not MPI_DATATYPE_NULL.
Layout& layout_of(MPI_Datatype type);

// The program is about to free the datatype, which operations in progress may still need.
void release_layout(MPI_Datatype type);

// 0 for arguments that the library will reject.
uint64_t size_of(const Data& data);

// Peers write to a window at any moment, so it is journalled by blocks, each with the hash of what was stored last.
inline constexpr size_t kWindowBlock = 4096;
inline constexpr uint64_t kStaleBlock = 0;
uint64_t hash_block(Bytes block);

struct Region {
  // The start of the memory, if it is one range. Null if it must be packed.
  [[nodiscard]] std::byte* range() const {
    if (!layout) return address;
    return bytes <= layout->longest_range && !ragged ? address + layout->first_byte : nullptr;
  }

  // From its lowest byte to its highest, gaps included.
  [[nodiscard]] Bytes hull() const;

  void shorten(uint64_t most) {
    if (most >= bytes) return;
    bytes = most;
    ragged = layout && bytes % layout->size != 0;
  }

  std::byte* address = nullptr;
  uint64_t bytes = 0;
  Shared<Layout> layout;             // Null for plain bytes.
  uint64_t* block_hashes = nullptr;  // For window memory: brought up to date with what is stored.
  bool ragged = false;               // It ends inside an element.
  Memory memory = Memory::kHost;     // What follows here is for the host's only. See host_copy.h.
};

// False if an element is too large for MPI_Pack.
bool can_pack(const Region& region);

// Of a datatype with gaps, this tries where elements begin and end.
bool is_readable(const Region& region);

// Whether it is a GPU's memory that the CPU cannot read.
bool is_on_device(const void* address);

class RegionReader final : public format::PayloadSource {
 public:
  explicit RegionReader(std::span<const Region> regions);

  [[nodiscard]] uint64_t size() const override { return size_; }
  Bytes next() override;

 private:
  Bytes pack(const Region& region);
  Bytes copy_blocks(const Region& region);

  std::span<const Region> regions_;
  uint64_t size_ = 0;
  uint64_t done_ = 0;  // Of the first region.
  std::vector<std::byte> piece_;
};

// The reverse of RegionReader. `bytes` is as long as the region.
void fill(const Region& region, Bytes bytes);

}  // namespace mpirr::journal::mpi
