#include "symbols/imports.h"

#include <fcntl.h>
#include <gelf.h>

#include <memory>

#include "base/fd.h"

namespace mpirr::symbols {
namespace {

template <typename Visit>
void for_each_section(const fs::path& path, Visit visit) {
  elf_version(EV_CURRENT);
  const Fd descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const std::unique_ptr<Elf, int (*)(Elf*)> file(elf_begin(descriptor.get(), ELF_C_READ_MMAP, nullptr), elf_end);
  for (Elf_Scn* section = nullptr; file && (section = elf_nextscn(file.get(), section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) != nullptr) visit(file.get(), section, header);
  }
}

}  // namespace

std::vector<std::string> imported_symbols(const fs::path& path) {
  std::vector<std::string> names;
  for_each_section(path, [&](Elf* file, Elf_Scn* section, const GElf_Shdr& header) {
    if (header.sh_type != SHT_DYNSYM) return;
    Elf_Data* table = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    for (int index = 0; gelf_getsym(table, index, &symbol) != nullptr; ++index) {
      if (symbol.st_shndx != SHN_UNDEF) continue;
      if (const char* name = elf_strptr(file, header.sh_link, symbol.st_name)) names.emplace_back(name);
    }
  });
  return names;
}

std::vector<std::string> section_names(const fs::path& path) {
  std::vector<std::string> names;
  for_each_section(path, [&](Elf* file, Elf_Scn*, const GElf_Shdr& header) {
    size_t table = 0;
    elf_getshdrstrndx(file, &table);
    if (const char* name = elf_strptr(file, table, header.sh_name)) names.emplace_back(name);
  });
  return names;
}

}  // namespace mpirr::symbols
