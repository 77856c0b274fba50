#pragma once

// The Python frames of this thread, in a rank that is CPython 3.8 to 3.14.
//
// mpi4py lets go of the interpreter's lock around MPI calls, so nothing here takes a reference or allocates. It only
// reads the thread's own frames, which stand still while it is in C, and their code objects, which never change.

#include <array>
#include <climits>
#include <cstdint>
#include <string_view>

#include "journal/core/export.h"

namespace mpirr::journal {

// Before any of the rest finds something.
void look_for_python();
inline constinit bool has_python = false;

bool is_in_interpreter(uintptr_t address);

// Innermost first. Async-signal-safe, but may fault if the interpreter itself was interrupted.
class PythonFrames {
 public:
  using Text = std::array<char, 512>;

  PythonFrames();
  bool next();

  // Cheap, and the same wherever the three below are.
  [[nodiscard]] uint64_t key() const;
  [[nodiscard]] int line() const;
  // In UTF-8, and cut short if need be.
  std::string_view file(Text& room) const;
  std::string_view function(Text& room) const;

 private:
  uintptr_t next_ = 0;
  uintptr_t frame_ = 0;
  uintptr_t code_ = 0;
};

// Whether the interpreter itself is printing an exception that nothing caught, rather than the program something.
bool is_python_reporting();

}  // namespace mpirr::journal

// For gdb: the frames, a line each.
extern "C" MPIRR_API const char* mpirr_python_stack();
