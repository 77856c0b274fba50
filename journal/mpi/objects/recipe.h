#pragma once

#include <vector>

#include "journal/mpi/library.h"

namespace mpirr::journal::mpi {

// How a datatype was made.
class Recipe {
 public:
  explicit Recipe(MPI_Datatype type);

  [[nodiscard]] MPI_Count argument(size_t index) const { return counts_.empty() ? integers_[index] : counts_[index]; }

  int combiner = MPI_COMBINER_NAMED;
  std::vector<MPI_Datatype> parts;  // Those that were made from parts themselves are new references.

 private:
  std::vector<int> integers_;
  std::vector<MPI_Count> counts_;
};

inline MPI_Count size_of_type(MPI_Datatype type) {
  MPI_Count size = 0;
  PMPI_Type_size_x(type, &size);
  return size;
}

}  // namespace mpirr::journal::mpi
