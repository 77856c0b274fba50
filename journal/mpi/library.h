// mpi.h, and all that the folders here know about how the ABIs differ. A module that was compiled against one
// release serves every library of that ABI, so it may call only MPI-3 functions and those that the entry points define.
#pragma once

#define MPICH_SKIP_MPICXX 1
#define OMPI_SKIP_MPICXX 1
#include <mpi.h>

#include <cstdint>
#include <tuple>
#include <type_traits>

#include "journal/core/probe.h"

#ifdef MPI_ABI_VERSION
// It has no Fortran bindings.
using MPI_Fint = int;
#define PMPI_Type_f2c PMPI_Type_fromint
#endif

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

#ifdef MPI_ABI_VERSION

// Under MPI 5's standard ABI, MPICH passes its own status, and pointers for all but the predefined handles.
inline auto count_words(auto& status) { return std::tie(status.MPI_internal[0], status.MPI_internal[1]); }

inline bool is_builtin_request(MPI_Request /*request*/) { return false; }  // They are learnt; see requests.h.

inline bool may_be_datatype(MPI_Datatype type) {
  constexpr HandleKey kEndOfDatatypes = 0x300;
  constexpr HandleKey kEndOfPredefined = 0x1000;
  const HandleKey key = key_of(type);
  return key < kEndOfPredefined ? key > key_of(MPI_DATATYPE_NULL) && key < kEndOfDatatypes : can_read(type);
}

#else

inline auto count_words(auto& status) { return std::tie(status.count_lo, status.count_hi_and_cancelled); }

// The two top bits of a handle say where its object lives.
inline bool is_builtin_request(MPI_Request request) { return static_cast<uint32_t>(request) >> 30 == 1; }

// The next four say of which class it is.
inline bool may_be_datatype(MPI_Datatype type) {
  const auto bits = static_cast<uint32_t>(type);
  return bits >> 30 != 0 && (bits >> 26 & 15) == MPI_DATATYPE_NULL >> 26;
}

#endif

inline StatusCount count_of(const MPI_Status& status) {
  const auto [low, high] = count_words(status);
  return {uint64_t{static_cast<uint32_t>(high) >> 1} << 32 | static_cast<uint32_t>(low), (high & 1) != 0};
}

inline void set_count(MPI_Status& status, StatusCount count) {
  count_words(status) =
      std::pair(static_cast<int>(count.bytes), static_cast<int>(count.bytes >> 32 << 1 | count.cancelled));
}

#endif

}  // namespace mpirr::journal::mpi
