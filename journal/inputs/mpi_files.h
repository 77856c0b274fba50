// The files of MPI-IO. A lone replay needs nothing of them, but a rerun's library reads and writes them in earnest. So
// a recording keeps what MPI_File_open found, and a rerun has the library open a stand-in.
//
// None of these functions throws or changes errno.
#pragma once

#include <cstdint>
#include <string>

#include "journal/core/export.h"

namespace mpirr::journal {

struct MpiFile {
  const char* name = nullptr;  // As the program gave it, maybe with a prefix such as "ufs:".
  bool leads = false;          // This rank looks after the file for its whole communicator.
  bool reads = false;
  bool writes = false;
  bool creates = false;
  bool is_deleted_on_close = false;
};

// Before MPI_File_open's Call: what is there is an input of this thread.
MPIRR_API void meet_mpi_file(const MpiFile& file);
// In a rerun, on the rank that leads: the name that all ranks are to open.
MPIRR_API std::string stand_in_for_mpi_file(const MpiFile& file);

// After it has been opened. Returns a tag if the recording wants to hear of the first of these two things, or else 0.
MPIRR_API uint32_t note_opened_mpi_file(const MpiFile& file);
MPIRR_API void note_read_mpi_file(uint32_t tag);
MPIRR_API void note_emptied_mpi_file(uint32_t tag);

// For MPI_File_delete: before it while recording, and in its place in a rerun, where false means that there is no file.
MPIRR_API void rescue_mpi_file(const char* name);
MPIRR_API bool remove_mpi_file(const char* name);

}  // namespace mpirr::journal
