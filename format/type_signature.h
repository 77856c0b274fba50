#pragma once

// The sequence of basic types in a datatype, which MPI requires to agree between the two ends of a transfer.
//
// A signature is the shortest string of which the datatype's sequence is a repetition. Each character is a place in
// kBasicTypes. A call names one of a single character by that, and another by a number that a Remark defines.

#include <array>
#include <cstdint>
#include <string_view>

namespace mpirr::format {

struct BasicType {
  enum class Class : uint8_t { kUnknown, kPacked, kByte, kText, kLogical, kSigned, kUnsigned, kReal, kComplex };

  std::string_view name;  // Without "MPI_".
  Class of;
  uint8_t size;  // A datatype of this name and another size, as Fortran's options make them, is unknown.
};

// The places are part of the format.
inline constexpr auto kBasicTypes = [] {
  using enum BasicType::Class;
  // clang-format off
  return std::to_array<BasicType>({
      {"", kUnknown, 1}, {"PACKED", kPacked, 1}, {"BYTE", kByte, 1},
      {"CHAR", kText, 1}, {"CHARACTER", kText, 1}, {"WCHAR", kText, 4},
      {"C_BOOL", kLogical, 1}, {"CXX_BOOL", kLogical, 1}, {"LOGICAL", kLogical, 4},
      {"SIGNED_CHAR", kSigned, 1}, {"SHORT", kSigned, 2}, {"INT", kSigned, 4}, {"LONG", kSigned, 8},
      {"LONG_LONG_INT", kSigned, 8}, {"LONG_LONG", kSigned, 8},
      {"INT8_T", kSigned, 1}, {"INT16_T", kSigned, 2}, {"INT32_T", kSigned, 4}, {"INT64_T", kSigned, 8},
      {"INTEGER", kSigned, 4}, {"INTEGER1", kSigned, 1}, {"INTEGER2", kSigned, 2}, {"INTEGER4", kSigned, 4},
      {"INTEGER8", kSigned, 8}, {"AINT", kSigned, 8}, {"OFFSET", kSigned, 8}, {"COUNT", kSigned, 8},
      {"UNSIGNED_CHAR", kUnsigned, 1}, {"UNSIGNED_SHORT", kUnsigned, 2}, {"UNSIGNED", kUnsigned, 4},
      {"UNSIGNED_LONG", kUnsigned, 8}, {"UNSIGNED_LONG_LONG", kUnsigned, 8},
      {"UINT8_T", kUnsigned, 1}, {"UINT16_T", kUnsigned, 2}, {"UINT32_T", kUnsigned, 4}, {"UINT64_T", kUnsigned, 8},
      {"FLOAT", kReal, 4}, {"DOUBLE", kReal, 8}, {"LONG_DOUBLE", kReal, 16},
      {"REAL", kReal, 4}, {"DOUBLE_PRECISION", kReal, 8}, {"REAL4", kReal, 4}, {"REAL8", kReal, 8},
      {"C_COMPLEX", kComplex, 8}, {"C_FLOAT_COMPLEX", kComplex, 8}, {"C_DOUBLE_COMPLEX", kComplex, 16},
      {"CXX_FLOAT_COMPLEX", kComplex, 8}, {"CXX_DOUBLE_COMPLEX", kComplex, 16},
      {"COMPLEX", kComplex, 8}, {"DOUBLE_COMPLEX", kComplex, 16}, {"COMPLEX8", kComplex, 8},
      {"COMPLEX16", kComplex, 16}});
  // clang-format on
}();

inline constexpr uint64_t kFirstMixedType = 128;
inline constexpr size_t kLongestSignature = 4096;

}  // namespace mpirr::format
