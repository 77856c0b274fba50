// The file that a user names after -o. It appears whole or not at all, and replaces only a file of its own kind.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string_view>

#include "base/files.h"
#include "base/janitor.h"

namespace mpirr {

class OutputFile {
 public:
  struct Kind {
    std::string_view name;  // "pack"
    mode_t mode;
    bool (*recognises)(const fs::path&);
  };

  // Throws if `path` holds something else, as after a slip such as `-o solver.c`. Standard output, a pipe or a device
  // is written in place.
  OutputFile(fs::path path, const Kind& kind);

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] int fd() const { return file_.get(); }

  void write(std::string_view bytes) const;
  // Until then, an earlier file of that name is untouched.
  void commit();

 private:
  [[noreturn]] void fail() const;

  fs::path path_;
  fs::path target_;
  Fd file_;
  std::optional<Janitor> draft_;
};

}  // namespace mpirr
