#pragma once

// Compares and shows data by its type signature (format/type_signature.h).

#include <optional>
#include <string>
#include <vector>

#include "analysis/findings.h"

namespace mpirr::analysis {

// "MPI_INT", or "{MPI_INT, 2 MPI_DOUBLE}"
std::string describe_signature(std::string_view signature);

// Nothing if so many bytes agree, or if either is not known. Types that are stored alike agree, as MPI_LONG and
// MPI_INT64_T do; and MPI_BYTE against another is only worth a note.
std::optional<Finding::Severity> compare_signatures(std::string_view sent, std::string_view received, uint64_t bytes);

// Gives the values in packed data one at a time. Without a signature they are bytes.
class ValueReader {
 public:
  ValueReader(std::string_view signature, std::string_view data) : signature_(signature), data_(data) {}
  // The bytes of the next. Empty at the end.
  std::string_view next();
  // Of that one.
  [[nodiscard]] std::string text() const;

 private:
  std::string_view signature_;
  std::string_view data_;
  std::string_view value_;
  size_t count_ = 0;
  char type_ = 0;
};

}  // namespace mpirr::analysis
