// What the program writes to standard error and to files is journalled, and compared in a replay. What the MPI library
// prints is told from it, since the library of a replay has other things to say.
#pragma once

#include <cstdio>
#include <string_view>

#include "format/journal_outputs.h"

namespace mpirr::journal {

// Call it before standard error is joined to standard output.
void start_watching_writes();

void note_opened_output(format::OutputId output, std::string_view path);
// Before the descriptor is closed or forgotten.
void note_closed_output(int descriptor);

// For the tables behind glibc's streams, and the functions that they replace.
ssize_t write_stream(FILE* stream, const void* data, ssize_t size);
size_t put_into_stream(FILE* stream, const void* data, size_t size);
inline decltype(&write_stream) libc_stream_write = nullptr;
inline decltype(&put_into_stream) libc_stream_put = nullptr;

}  // namespace mpirr::journal
