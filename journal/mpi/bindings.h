#pragma once

#include <array>

#include "base/text.h"

namespace mpirr::journal {

// Whether it is an MPI library's layer for Fortran or C++.
inline bool is_mpi_binding(std::string_view path) {
  return starts_with_any(file_name(path), std::array{"libmpifort", "libmpichfort", "libmpi_mpifh", "libmpi_usempi",
                                                     "libmpicxx", "libmpichcxx", "libmpi_cxx"});
}

}  // namespace mpirr::journal
