#include "journal/mpi/objects/recipe.h"

#include <dlfcn.h>

#include <array>

namespace mpirr::journal::mpi {

// A library with MPI 4's large counts answers only the large form for a type made with them.
Recipe::Recipe(MPI_Datatype type) {
  using Lengths = int (*)(MPI_Datatype, MPI_Count*, MPI_Count*, MPI_Count*, MPI_Count*, int*);
  using Contents =
      int (*)(MPI_Datatype, MPI_Count, MPI_Count, MPI_Count, MPI_Count, int*, MPI_Aint*, MPI_Count*, MPI_Datatype*);
  static const auto envelope = reinterpret_cast<Lengths>(dlsym(RTLD_DEFAULT, "PMPI_Type_get_envelope_c"));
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

}  // namespace mpirr::journal::mpi
