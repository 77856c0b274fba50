#include "journal/mpi/objects/regions.h"

#include <algorithm>
#include <climits>
#include <cstring>

#include "format/journal_checksum.h"
#include "journal/mpi/objects/protected_memory.h"
#include "journal/mpi/objects/stand_ins.h"
#include "journal/mpi/objects/state.h"

namespace mpirr::journal::mpi {
namespace {

constexpr uint64_t kPieceSize = 256 << 10;

// Elements of a region, as arguments for MPI_Pack and MPI_Unpack.
class Elements {
 public:
  // As many as make a piece, starting `done` bytes into the region.
  Elements(const Region& region, uint64_t done) : type_(region.layout->type) {
    const uint64_t size = region.layout->size;
    count_ = static_cast<int>(std::clamp<uint64_t>((region.bytes - done) / size, 1, std::max(kPieceSize / size, 1UL)));
    bytes_ = static_cast<int>(count_ * size);
    address_ = reinterpret_cast<std::byte*>(key_of(region.address) + done / size * region.layout->extent);
    if (address_ == MPI_BOTTOM) avoid_null_address();
  }
  Elements(const Elements&) = delete;
  Elements& operator=(const Elements&) = delete;
  ~Elements() {
    if (address_ == &anchor_) PMPI_Type_free(&type_);
  }

  [[nodiscard]] size_t bytes() const { return bytes_; }

  void pack(std::byte* out) const {
    int position = 0;
    PMPI_Pack(address_, count_, type_, out, bytes_, &position, lone_communicator());
  }

  void unpack(const std::byte* in) const {
    int position = 0;
    PMPI_Unpack(in, bytes_, &position, address_, count_, type_, lone_communicator());
  }

 private:
  // MPICH 4.0's MPI_Pack takes MPI_BOTTOM for a null pointer, and fails.
  void avoid_null_address() {
    address_ = &anchor_;
    const MPI_Aint back = -static_cast<MPI_Aint>(key_of(address_));
    PMPI_Type_create_hindexed(1, &count_, &back, type_, &type_);
    PMPI_Type_commit(&type_);
    count_ = 1;
  }

  MPI_Datatype type_;
  int count_;
  int bytes_;
  std::byte* address_;
  std::byte anchor_{};
};

[[gnu::noinline]] Layout& add_layout(MPI_Datatype type) { return state().layouts.put(key_of(type), new Layout(type)); }

[[gnu::noinline]] bool has_readable_elements(const Region& region) {
  const Layout& layout = *region.layout;
  const auto has_element = [&](uint64_t index) {
    const uintptr_t first = key_of(region.address) + index * layout.extent + layout.first_byte;
    return can_read(handle_of<void*>(first)) && can_read(handle_of<void*>(first + layout.span - 1));
  };
  const uint64_t last = (region.bytes - 1) / layout.size;
  const uint64_t per_page = std::max<MPI_Count>(kWindowBlock / std::max<MPI_Count>(std::abs(layout.extent), 1), 1);
  for (uint64_t index = 0; index < last; index += per_page) {
    if (!has_element(index)) return false;
  }
  return has_element(last);
}

}  // namespace

Layout::Layout(MPI_Datatype datatype) : type(datatype) {
  MPI_Count lower_bound = 0;
  PMPI_Type_size_x(type, &size);
  PMPI_Type_get_extent_x(type, &lower_bound, &extent);
  PMPI_Type_get_true_extent_x(type, &first_byte, &span);
  if (size == span) longest_range = size == extent ? UINT64_MAX : size;
}

[[gnu::noinline]] Layout::~Layout() {
  if (owns_type) PMPI_Type_free(&type);
}

Layout& layout_of(MPI_Datatype type) {
  Layout* known = state().layouts.find(key_of(type));
  return known != nullptr ? *known : add_layout(type);
}

void release_layout(MPI_Datatype type) {
  Layout* layout = state().layouts.find(key_of(type));
  if (layout == nullptr) return;
  if (layout->use_count() > 1) {
    // MPI_Type_dup would run the program's attribute callbacks.
    PMPI_Type_contiguous(1, type, &layout->type);
    PMPI_Type_commit(&layout->type);
    layout->owns_type = true;
  }
  state().layouts.erase(key_of(type));
}

uint64_t size_of(const Data& data) {
  if (data.count <= 0 || !may_be_datatype(data.type)) return 0;
  return data.count * layout_of(data.type).size;
}

uint64_t hash_block(Bytes block) { return format::checksum(block, 0) | 1; }

Bytes Region::hull() const {
  if (const std::byte* start = range()) return {start, bytes};
  const MPI_Count to_last = static_cast<MPI_Count>(bytes - 1) / layout->size * layout->extent;
  return {handle_of<const std::byte*>(key_of(address) + layout->first_byte + std::min<MPI_Count>(to_last, 0)),
          static_cast<size_t>(std::abs(to_last) + layout->span)};
}

bool can_pack(const Region& region) { return region.range() != nullptr || region.layout->size <= INT_MAX; }

bool is_readable(const Region& region) {
  const std::byte* range = region.range();
  if (range == nullptr) return has_readable_elements(region);
  return can_read(range, region.bytes) || (region.block_hashes != nullptr && can_read_protected({range, region.bytes}));
}

bool is_on_device(const void* address) { return memory_at(address) != Memory::kHost && !can_read(address); }

RegionReader::RegionReader(std::span<const Region> regions) : regions_(regions) {
  for (const Region& region : regions) size_ += region.bytes;
}

Bytes RegionReader::next() {
  const Region& region = regions_.front();
  Bytes piece;
  if (region.block_hashes != nullptr) {
    piece = copy_blocks(region);
  } else if (const std::byte* range = region.range()) {
    piece = {range, region.bytes};
  } else {
    piece = pack(region);
  }
  done_ += piece.size();
  if (done_ == region.bytes) {
    regions_ = regions_.subspan(1);
    done_ = 0;
  }
  return piece;
}

Bytes RegionReader::pack(const Region& region) {
  const Elements elements(region, done_);
  piece_.resize(elements.bytes());
  elements.pack(piece_.data());
  return {piece_.data(), std::min(elements.bytes(), region.bytes - done_)};
}

// The hashes, and the record's checksum, must be those of one and the same copy.
Bytes RegionReader::copy_blocks(const Region& region) {
  piece_.resize(std::min(kPieceSize, region.bytes - done_));
  read_protected({region.address + done_, piece_.size()}, piece_.data());
  for (size_t offset = 0; offset < piece_.size(); offset += kWindowBlock) {
    region.block_hashes[(done_ + offset) / kWindowBlock] =
        hash_block({&piece_[offset], std::min(kWindowBlock, piece_.size() - offset)});
  }
  return piece_;
}

[[gnu::noinline]] void fill(const Region& region, Bytes bytes) {
  if (std::byte* range = region.range()) {
    std::memcpy(range, bytes.data(), bytes.size());
    return;
  }
  for (uint64_t done = 0; done < region.bytes;) {
    const Elements elements(region, done);
    if (elements.bytes() <= region.bytes - done) {
      elements.unpack(&bytes[done]);
    } else {
      // A message that ends inside an element leaves the rest of it as it is.
      std::vector<std::byte> element(elements.bytes());
      elements.pack(element.data());
      std::memcpy(element.data(), &bytes[done], region.bytes - done);
      elements.unpack(element.data());
    }
    done += elements.bytes();
  }
}

}  // namespace mpirr::journal::mpi
