#include "journal/mpi/objects/digest.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cfloat>

#include "format/journal_checksum.h"
#include "journal/mpi/objects/host_copy.h"

namespace mpirr::journal::mpi {
namespace {

constexpr MPI_Count kBulkyElement = 16 << 20;  // MPI_Pack takes no less than a whole element.
constexpr uint32_t kValueBytes = 10;           // Of a long double.
constexpr uint32_t kPaddingBytes = sizeof(long double) - kValueBytes;

// How a datatype was made. A library with MPI 4's large counts answers only the large form for a type made with them.
class Recipe {
 public:
  explicit Recipe(MPI_Datatype type) {
    using Envelope = int (*)(MPI_Datatype, MPI_Count*, MPI_Count*, MPI_Count*, MPI_Count*, int*);
    using Contents =
        int (*)(MPI_Datatype, MPI_Count, MPI_Count, MPI_Count, MPI_Count, int*, MPI_Aint*, MPI_Count*, MPI_Datatype*);
    static const auto envelope = reinterpret_cast<Envelope>(dlsym(RTLD_DEFAULT, "PMPI_Type_get_envelope_c"));
    static const auto contents = reinterpret_cast<Contents>(dlsym(RTLD_DEFAULT, "PMPI_Type_get_contents_c"));
    std::array<MPI_Count, 4> lengths{};
    if (envelope != nullptr) {
      envelope(type, lengths.data(), &lengths[1], &lengths[2], &lengths[3], &combiner);
    } else {
      std::array<int, 3> small{};
      PMPI_Type_get_envelope(type, small.data(), &small[1], &small[2], &combiner);
      lengths = {small[0], small[1], 0, small[2]};
    }
    if (combiner == MPI_COMBINER_NAMED) return;
    const auto [integer_count, address_count, large_count, part_count] = lengths;
    std::vector<MPI_Aint> addresses(address_count);
    integers_.resize(integer_count);
    counts_.resize(large_count);
    parts.resize(part_count);
    if (contents != nullptr) {
      contents(type, integer_count, address_count, large_count, part_count, integers_.data(), addresses.data(),
               counts_.data(), parts.data());
    } else {
      PMPI_Type_get_contents(type, static_cast<int>(integer_count), static_cast<int>(address_count),
                             static_cast<int>(part_count), integers_.data(), addresses.data(), parts.data());
    }
  }

  [[nodiscard]] MPI_Count argument(size_t index) const { return counts_.empty() ? integers_[index] : counts_[index]; }

  int combiner = MPI_COMBINER_NAMED;
  std::vector<MPI_Datatype> parts;  // Those that were made from parts themselves are new references.

 private:
  std::vector<int> integers_;
  std::vector<MPI_Count> counts_;
};

uint32_t packed_size(MPI_Datatype type) {
  MPI_Count size = 0;
  PMPI_Type_size_x(type, &size);
  return static_cast<uint32_t>(size);
}

int long_doubles_in_basic(MPI_Datatype type, const Recipe& recipe) {
  if (type == MPI_LONG_DOUBLE || type == MPI_LONG_DOUBLE_INT) return 1;
  if (type == MPI_C_LONG_DOUBLE_COMPLEX || type == MPI_CXX_LONG_DOUBLE_COMPLEX) return 2;
  const bool is_fortran = recipe.combiner == MPI_COMBINER_F90_REAL || recipe.combiner == MPI_COMBINER_F90_COMPLEX;
  if (!is_fortran || recipe.argument(0) > LDBL_DIG) return 0;
  const int numbers = recipe.combiner == MPI_COMBINER_F90_REAL ? 1 : 2;
  return packed_size(type) == numbers * sizeof(long double) ? numbers : 0;
}

Padding find_padding(MPI_Datatype type, const Recipe& recipe) {
  Padding padding{packed_size(type)};
  for (int i = 0; i < long_doubles_in_basic(type, recipe); ++i) {
    padding.offsets.push_back(i * sizeof(long double) + kValueBytes);
  }
  uint32_t offset = 0;
  for (size_t i = 0; i < recipe.parts.size(); ++i) {
    MPI_Datatype part = recipe.parts[i];
    const Recipe made_by(part);
    const uint32_t length = recipe.parts.size() > 1 ? recipe.argument(1 + i) * packed_size(part) : padding.period;
    Padding inner = length > 0 ? find_padding(part, made_by) : Padding{};
    if (!made_by.parts.empty()) PMPI_Type_free(&part);
    // All but a structure pack as repetitions of their one part.
    if (recipe.parts.size() == 1) return inner;
    for (uint32_t done = 0; done < length && !inner.offsets.empty(); done += inner.period) {
      for (const uint32_t within : inner.offsets) padding.offsets.push_back(offset + done + within);
    }
    offset += length;
  }
  return padding;
}

[[gnu::noinline]] const Padding& learn_padding(Layout& layout) {
  const bool is_worth_it = layout.size >= MPI_Count{sizeof(long double)} && layout.size <= kBulkyElement;
  return layout.padding.emplace(is_worth_it ? find_padding(layout.type, Recipe(layout.type)) : Padding{});
}

bool is_padded(const Region& region) {
  Layout& layout = *region.layout;
  return !(layout.padding ? *layout.padding : learn_padding(layout)).offsets.empty();
}

uint64_t add_piece(uint64_t digest, Bytes piece) { return format::checksum(piece, 0) ^ digest * 31; }

[[gnu::noinline]] uint64_t add_region(uint64_t digest, Region region) {
  const Padding* padding = is_padded(region) ? &*region.layout->padding : nullptr;
  region.ragged |= padding != nullptr;  // Has it packed, since the offsets go by that order.
  RegionReader reader({&region, 1});
  std::vector<std::byte> cleared;
  for (uint64_t left = region.bytes; left > 0;) {
    Bytes piece = reader.next();
    left -= piece.size();
    if (padding != nullptr) {
      cleared.assign(piece.begin(), piece.end());
      for (size_t start = 0; start < cleared.size(); start += padding->period) {
        for (const uint32_t offset : padding->offsets)
          std::fill_n(&cleared[start + offset], kPaddingBytes, std::byte{});
      }
      piece = cleared;
    }
    digest = add_piece(digest, piece);
  }
  return digest;
}

bool add_from_host(uint64_t& digest, const Region& region) {
  const std::byte* range = region.range();
  if (!is_readable(region) || (range == nullptr && region.layout->size > kBulkyElement)) return false;
  digest =
      range != nullptr && !is_padded(region) ? add_piece(digest, {range, region.bytes}) : add_region(digest, region);
  return true;
}

[[gnu::noinline]] bool add_from_device(uint64_t& digest, const Region& region) {
  std::optional<HostCopy> copy = HostCopy::of(region);
  return copy && add_from_host(digest, copy->region());
}

}  // namespace

std::optional<uint64_t> digest_of(std::span<const Region> regions) {
  uint64_t digest = 0;
  for (const Region& region : regions) {
    if (!(region.memory == Memory::kHost ? add_from_host(digest, region) : add_from_device(digest, region))) {
      return std::nullopt;
    }
  }
  return digest;
}

bool has_padding(std::span<const Region> regions) { return std::any_of(regions.begin(), regions.end(), is_padded); }

}  // namespace mpirr::journal::mpi
