#include "symbols/debug_info.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "format/journal_encoding.h"

namespace mpirr::symbols {
namespace {

constexpr std::string_view kSystemDebugDirectory = "/usr/lib/debug";
constexpr int kDeepestScope = 256;

std::string build_id_in(Elf* file) {
  const void* bytes = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(file, &bytes);
  return size <= 0 ? "" : format::to_hexadecimal({static_cast<const std::byte*>(bytes), static_cast<size_t>(size)});
}

// The places where gdb looks.
std::vector<fs::path> debug_file_candidates(Elf* file, const fs::path& path, std::string_view build_id) {
  // Without a build id, a stale debug file could not be told from the right one.
  if (build_id.size() <= 2) return {};
  std::vector<fs::path> candidates = {
      fmt::format("{}/.build-id/{}/{}.debug", kSystemDebugDirectory, build_id.substr(0, 2), build_id.substr(2))};
  GElf_Word crc = 0;
  if (const char* name = dwelf_elf_gnu_debuglink(file, &crc)) {
    const fs::path directory = path.parent_path();
    candidates.insert(candidates.end(), {directory / name, directory / ".debug" / name,
                                         kSystemDebugDirectory / directory.relative_path() / name});
  }
  return candidates;
}

std::string demangled(const char* symbol) {
  if (!std::string_view(symbol).starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), free);
  return name ? short_function_name(name.get()) : symbol;
}

template <typename Spans>
const typename Spans::value_type* span_at(const Spans& spans, uint64_t address) {
  const auto after = std::ranges::upper_bound(spans, address, {}, &Spans::value_type::begin);
  return after != spans.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

// Adds the function that holds `address`, and then those inlined there, outermost first. dwarf_getscopes would not
// do: it lists the lexical scopes of an inlined function, not its callers.
bool find_functions(Dwarf_Die scope, uint64_t address, std::vector<Dwarf_Die>& functions, int depth = 0) {
  Dwarf_Die child;
  if (depth > kDeepestScope || dwarf_child(&scope, &child) != 0) return false;
  do {
    const int tag = dwarf_tag(&child);
    const bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
    const bool holds = is_function && dwarf_haspc(&child, address) == 1;
    if (holds) functions.push_back(child);
    // Lambdas, OpenMP regions and contained procedures lie outside the addresses of the scope around them.
    if (find_functions(child, address, functions, depth + 1) || holds) return true;
  } while (dwarf_siblingof(&child, &child) == 0);
  return false;
}

Dwarf_Word number_attribute(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return dwarf_formudata(dwarf_attr(&entry, name, &attribute), &value) == 0 ? value : 0;
}

// From a place in the innermost of `functions` to that of its call in the next. False if there is none.
bool step_out(Dwarf_Die& unit, std::vector<Dwarf_Die>& functions, SourceLocation& location) {
  Dwarf_Files* files = nullptr;
  if (functions.size() < 2 || dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return false;
  const char* file = dwarf_filesrc(files, number_attribute(functions.back(), DW_AT_call_file), nullptr, nullptr);
  if (file == nullptr) return false;
  location.file = file;
  location.line = static_cast<int>(number_attribute(functions.back(), DW_AT_call_line));
  functions.pop_back();
  return true;
}

}  // namespace

std::unique_ptr<DebugInfo> DebugInfo::open(const fs::path& path, std::string_view build_id) {
  ElfFile file = open_elf(path, build_id);
  if (!file) return nullptr;
  const std::vector<fs::path> candidates = debug_file_candidates(file.get(), path, build_id);
  auto info = std::make_unique<DebugInfo>();
  info->add(std::move(file));
  for (const fs::path& candidate : candidates) {
    if (info->has_lines()) break;
    if (ElfFile debug_file = open_elf(candidate, build_id)) info->add(std::move(debug_file));
  }
  return info;
}

std::optional<fs::path> DebugInfo::debug_file_beside(const fs::path& path, std::string_view build_id) {
  const ElfFile file = open_elf(path, build_id);
  if (!file) return std::nullopt;
  for (const fs::path& candidate : debug_file_candidates(file.get(), path, build_id)) {
    fs::path relative = candidate.lexically_normal().lexically_relative(path.parent_path().lexically_normal());
    if (!relative.empty() && *relative.begin() != ".." && is_build(candidate, build_id)) return relative;
  }
  return std::nullopt;
}

DebugInfo::ElfFile DebugInfo::open_elf(const fs::path& path, std::string_view build_id) {
  ElfFile file(nullptr, elf_end);
  if (!fs::is_regular_file(quiet_status(path)) || access(path.c_str(), R_OK) != 0) return file;
  const Fd descriptor = open_for_reading(path);
  elf_version(EV_CURRENT);
  file.reset(elf_begin(descriptor.get(), ELF_C_READ_MMAP, nullptr));
  const bool fits = file && elf_kind(file.get()) == ELF_K_ELF && build_id_in(file.get()) == build_id;
  // ELF_C_FDREAD frees libelf from the descriptor.
  if (!fits || elf_cntl(file.get(), ELF_C_FDREAD) != 0) file.reset();
  return file;
}

void DebugInfo::add(ElfFile file) {
  read_symbols(file.get());
  dwarf_.reset(dwarf_begin_elf(file.get(), DWARF_C_READ, nullptr));
  files_.push_back(std::move(file));
  if (dwarf_) read_units();
}

void DebugInfo::read_symbols(Elf* file) {
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(file, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) continue;
    if (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM) continue;
    Elf_Data* table = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(table, i, &symbol) != nullptr; ++i) {
      const char* name = elf_strptr(file, header.sh_link, symbol.st_name);
      if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_size == 0 || name == nullptr) continue;
      symbols_.push_back({symbol.st_value, symbol.st_value + symbol.st_size, name});
    }
  }
  std::ranges::stable_sort(symbols_, {}, &Span<const char*>::begin);
}

// dwarf_addrdie needs .debug_aranges, which Clang does not write.
void DebugInfo::read_units() {
  Dwarf_Die unit;
  for (Dwarf_CU* cursor = nullptr;
       dwarf_get_units(dwarf_.get(), cursor, &cursor, nullptr, nullptr, &unit, nullptr) == 0;) {
    Dwarf_Addr base = 0;
    Dwarf_Addr begin = 0;
    Dwarf_Addr end = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(&unit, next, &base, &begin, &end)) > 0;) {
      // The linker leaves the ranges of discarded functions at address 0.
      if (begin != 0 && begin < end) units_.push_back({begin, end, unit});
    }
  }
  std::ranges::stable_sort(units_, {}, &Span<Dwarf_Die>::begin);
}

std::vector<SourceLocation> DebugInfo::fill_in(SourceLocation& location) const {
  if (const auto* symbol = span_at(symbols_, location.address)) location.function = demangled(symbol->value);
  const auto* span = span_at(units_, location.address);
  if (span == nullptr) return {};

  Dwarf_Die unit = span->value;
  Dwarf_Line* row = dwarf_getsrc_die(&unit, location.address);
  const char* file = dwarf_linesrc(row, nullptr, nullptr);
  if (file == nullptr || dwarf_lineno(row, &location.line) != 0 || location.line == 0) return {};
  location.file = file;

  std::vector<Dwarf_Die> functions;
  find_functions(unit, location.address, functions);
  Dwarf_Attribute attribute;
  const char* directory = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
  std::vector<SourceLocation> places;
  do {
    // Code inlined from a system header, such as std::vector's, is put at the line that uses it.
    while (location.is_in_system_header() && step_out(unit, functions, location)) continue;
    if (const char* name = functions.empty() ? nullptr : dwarf_diename(&functions.back())) {
      location.function = short_function_name(name);
    }
    if (directory != nullptr) location.file = (directory / fs::path(location.file)).lexically_normal();
    places.push_back(location);
  } while (step_out(unit, functions, location));
  location = std::move(places.front());
  places.erase(places.begin());
  return places;
}

}  // namespace mpirr::symbols
