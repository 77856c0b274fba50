// mpi.h, and all that the folders here know about how the two ABIs differ. A module that was compiled against one
// release serves every library of that ABI, so it may call only MPI-3 functions and those that the entry points define.
#pragma once

#define MPICH_SKIP_MPICXX 1
#define OMPI_SKIP_MPICXX 1
#include <mpi.h>

#include <cstdint>
#include <type_traits>

#include "journal/core/probe.h"

#if MPI_VERSION < 4
#ifdef OPEN_MPI
using MPI_Session = struct ompi_instance_t*;
#else
using MPI_Session = int;
#endif
extern "C" {
[[gnu::visibility("default")]] int PMPI_Group_from_session_pset(MPI_Session, const char*, MPI_Group*);
[[gnu::visibility("default")]] int PMPI_Comm_create_from_group(MPI_Group, const char*, MPI_Info, MPI_Errhandler,
                                                               MPI_Comm*);
}
#endif

#ifdef OPEN_MPI
extern "C" [[gnu::visibility("default")]] ompi_request_t ompi_request_empty;
#endif

namespace mpirr::journal::mpi {

// A handle of any class, as a key.
using HandleKey = uintptr_t;

template <typename Handle>
HandleKey key_of(Handle handle) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<HandleKey>(handle);
  } else {
    return static_cast<uint32_t>(handle);
  }
}

template <typename Handle>
Handle handle_of(HandleKey key) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<Handle>(key);
  } else {
    return static_cast<Handle>(key);
  }
}

// The private fields of a status are part of each ABI.
struct StatusCount {
  uint64_t bytes = 0;
  bool cancelled = false;
};

#ifdef OPEN_MPI

inline constexpr bool kOpenMpi = true;

inline StatusCount count_of(const MPI_Status& status) { return {status._ucount, status._cancelled != 0}; }

inline void set_count(MPI_Status& status, StatusCount count) {
  status._ucount = count.bytes;
  status._cancelled = count.cancelled;
}

inline bool is_builtin_request(MPI_Request request) { return request == &ompi_request_empty; }

// Whether the library can be asked about it. If not, the error belongs to the program's own call.
inline bool may_be_datatype(MPI_Datatype type) {
  return type != MPI_DATATYPE_NULL && type != nullptr && can_read(type);
}

#else

inline constexpr bool kOpenMpi = false;

inline StatusCount count_of(const MPI_Status& status) {
  const auto high = static_cast<uint32_t>(status.count_hi_and_cancelled);
  return {uint64_t{high >> 1} << 32 | static_cast<uint32_t>(status.count_lo), (high & 1) != 0};
}

inline void set_count(MPI_Status& status, StatusCount count) {
  status.count_lo = static_cast<int>(count.bytes);
  status.count_hi_and_cancelled = static_cast<int>(count.bytes >> 32 << 1 | count.cancelled);
}

// The two top bits of a handle say where its object lives.
inline bool is_builtin_request(MPI_Request request) { return static_cast<uint32_t>(request) >> 30 == 1; }

// The next four say of which class it is.
inline bool may_be_datatype(MPI_Datatype type) {
  const auto bits = static_cast<uint32_t>(type);
  return bits >> 30 != 0 && (bits >> 26 & 15) == MPI_DATATYPE_NULL >> 26;
}

#endif

}  // namespace mpirr::journal::mpi
