#include "journal/mpi/objects/digest.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>

#include "format/call_details.h"
#include "format/journal_checksum.h"
#include "format/type_signature.h"
#include "journal/core/position.h"
#include "journal/mpi/objects/host_copy.h"
#include "journal/mpi/objects/recipe.h"
#include "journal/mpi/objects/signatures.h"

namespace mpirr::journal::mpi {
namespace {

constexpr MPI_Count kBulkyElement = 16 << 20;  // MPI_Pack takes no less than a whole element.
constexpr uint32_t kValueBytes = 10;           // Of a long double.
constexpr uint32_t kPaddingBytes = sizeof(long double) - kValueBytes;

uint32_t packed_size(MPI_Datatype type) { return static_cast<uint32_t>(size_of_type(type)); }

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

// Adds 1 to each exponent, and gathers the carries in the places of the signs. This is on the bits alone, so that no
// exception is raised; and it runs over all that is sent, so in wide vectors.
[[gnu::target_clones("avx2", "default")]] uint64_t exponent_carries(Bytes piece, uint64_t exponents, uint64_t ones) {
  const auto* const words = reinterpret_cast<const uint64_t*>(piece.data());
  const size_t count = piece.size() / sizeof(uint64_t);
  uint64_t carries = 0;
#pragma omp simd simdlen(16) reduction(| : carries)
  for (size_t i = 0; i < count; ++i) carries |= (words[i] & exponents) + ones;
  return carries & (exponents + ones);
}

template <typename Bits, int kFractionBits>
[[gnu::noinline]] uint64_t find_non_finite(Bytes piece) {
  constexpr Bits kOne = Bits{1} << kFractionBits;
  constexpr Bits kExponent = (Bits{1} << (8 * sizeof(Bits) - 1)) - kOne;
  constexpr uint64_t kEachLane = UINT64_MAX / ~Bits{0};
  constexpr size_t kShortPiece = 64;
  const bool is_clean =
      piece.size() > kShortPiece && exponent_carries(piece, kExponent * kEachLane, kOne * kEachLane) == 0;
  const auto* const numbers = reinterpret_cast<const Bits*>(piece.data());
  const size_t count = piece.size() / sizeof(Bits);
  uint64_t found = 0;
  for (size_t i = is_clean ? count - 1 : 0; i < count; ++i) {  // The last float may fill no word.
    if ((numbers[i] & kExponent) != kExponent) continue;
    const uint64_t fraction = numbers[i] & (kOne - 1);
    found |= fraction != 0 ? format::kHasNan : format::kHasInfinity;
    if (fraction != 0 && mpirr_first_nan == 0)
      mpirr_first_nan = std::bit_cast<uint64_t>(HUGE_VAL) | fraction << (DBL_MANT_DIG - 1 - kFractionBits);
  }
  return found;
}

struct Digest {
  void add(Bytes piece, Layout& layout) {
    value = format::checksum(piece, 0) ^ value * 31;
    const uint64_t type = non_finite != nullptr ? signature_of(layout) : 0;
    if (type >= format::kBasicTypes.size()) return;
    using enum format::BasicType::Class;
    const auto [name, of, size] = format::kBasicTypes[type];
    const int width = of == kReal ? size : of == kComplex ? size / 2 : 0;
    if (width == sizeof(double)) *non_finite |= find_non_finite<uint64_t, DBL_MANT_DIG - 1>(piece);
    if (width == sizeof(float)) *non_finite |= find_non_finite<uint32_t, FLT_MANT_DIG - 1>(piece);
  }

  uint64_t* non_finite;
  uint64_t value = 0;
};

[[gnu::noinline]] void add_region(Digest& digest, Region region) {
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
    digest.add(piece, *region.layout);
  }
}

bool add_from_host(Digest& digest, const Region& region) {
  const std::byte* range = region.range();
  if (!is_readable(region) || (range == nullptr && region.layout->size > kBulkyElement)) return false;
  range != nullptr && !is_padded(region) ? digest.add({range, region.bytes}, *region.layout)
                                         : add_region(digest, region);
  return true;
}

[[gnu::noinline]] bool add_from_device(Digest& digest, const Region& region) {
  std::optional<HostCopy> copy = HostCopy::of(region);
  return copy && add_from_host(digest, copy->region());
}

}  // namespace

std::optional<uint64_t> digest_of(std::span<const Region> regions, uint64_t* non_finite) {
  Digest digest{non_finite};
  for (const Region& region : regions) {
    if (!(region.memory == Memory::kHost ? add_from_host(digest, region) : add_from_device(digest, region))) {
      return std::nullopt;
    }
  }
  return digest.value;
}

bool has_padding(std::span<const Region> regions) { return std::any_of(regions.begin(), regions.end(), is_padded); }

}  // namespace mpirr::journal::mpi
