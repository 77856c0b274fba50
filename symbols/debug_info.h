// The symbols and DWARF of one ELF file, or of its separate debug file.
//
// This uses libdw without libdwfl, whose search for debug files asks the debuginfod servers in the environment.
#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "symbols/source_lines.h"

namespace mpirr::symbols {

class DebugInfo {
 public:
  // Null unless `path` is an ELF file with this build id, which is empty for a file without one.
  static std::unique_ptr<DebugInfo> open(const fs::path& path, std::string_view build_id);

  // Whether open() would accept it.
  static bool is_build(const fs::path& path, std::string_view build_id) { return open_elf(path, build_id) != nullptr; }

  // Its separate debug file, relative to its own directory. Those of the system's packages are not meant.
  static std::optional<fs::path> debug_file_beside(const fs::path& path, std::string_view build_id);

  [[nodiscard]] bool has_lines() const { return !units_.empty(); }

  // Sets what is known of the function, file and line at the location's address. Returns the places that it was
  // inlined into, innermost first.
  std::vector<SourceLocation> fill_in(SourceLocation& location) const;

 private:
  template <typename Value>
  struct Span {
    uint64_t begin;
    uint64_t end;
    Value value;
  };
  using ElfFile = std::unique_ptr<Elf, int (*)(Elf*)>;

  static ElfFile open_elf(const fs::path& path, std::string_view build_id);
  void add(ElfFile file);
  void read_symbols(Elf* file);
  void read_units();

  std::vector<ElfFile> files_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_{nullptr, dwarf_end};
  std::vector<Span<const char*>> symbols_;  // Both are sorted by address.
  std::vector<Span<Dwarf_Die>> units_;
};

}  // namespace mpirr::symbols
