// A call of an MPI function, as the entry points hand it to the module for the library's ABI.
#pragma once

#include <bit>
#include <cstdint>

namespace mpirr::journal::mpi {

using Word = uintptr_t;
static_assert(sizeof(Word) == sizeof(double) && std::endian::native == std::endian::little);

struct Entry {
  static constexpr int kShortCall = 6;  // `words` has this many elements, or else 13.

  // Arguments may be changed before the call is forwarded.
  template <typename T>
  [[nodiscard]] T& argument(int position) const {
    return *reinterpret_cast<T*>(words + position);
  }

  // Calls the library. A C function ignores surplus arguments.
  [[nodiscard]] Word forward() const {
    const Word* w = words;
    if (returns_double) return std::bit_cast<Word>(reinterpret_cast<double (*)()>(target)());
    if (arity <= kShortCall) return invoke(w[0], w[1], w[2], w[3], w[4], w[5]);
    return invoke(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12]);
  }

  template <typename... Words>
  [[nodiscard]] Word invoke(Words... arguments) const {
    return reinterpret_cast<Word (*)(Words...)>(target)(arguments...);
  }

  uint32_t function;  // Its place in the table.
  uint8_t arity;
  bool returns_double;
  Word* words;
  const Word* stack;  // Where `site` is.
  const void* site;
  void* target;  // The next definition of the name that was called: the library's, or a profiling tool's.
};

// The one symbol that a module exports.
using Handler = Word (*)(const Entry&);
inline constexpr const char* kHandlerName = "mpirr_handle_mpi";

}  // namespace mpirr::journal::mpi
