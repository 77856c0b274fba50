#include "symbols/imports.h"

#include <fcntl.h>
#include <gelf.h>

#include <memory>

#include "base/fd.h"

namespace mpirr::symbols {

std::vector<std::string> imported_symbols(const fs::path& path) {
  elf_version(EV_CURRENT);
  const Fd descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const std::unique_ptr<Elf, int (*)(Elf*)> file(elf_begin(descriptor.get(), ELF_C_READ_MMAP, nullptr), elf_end);
  std::vector<std::string> names;
  for (Elf_Scn* section = nullptr; file && (section = elf_nextscn(file.get(), section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNSYM) continue;
    Elf_Data* table = elf_getdata(section, nullptr);
    GElf_Sym symbol;
    for (int index = 0; gelf_getsym(table, index, &symbol) != nullptr; ++index) {
      if (symbol.st_shndx != SHN_UNDEF) continue;
      if (const char* name = elf_strptr(file.get(), header.sh_link, symbol.st_name)) names.emplace_back(name);
    }
  }
  return names;
}

}  // namespace mpirr::symbols
