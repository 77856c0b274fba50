#include "debugger/machines/image.h"

#include <elf.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <map>

#include "debugger/protocol/packets.h"

namespace mpirr::debugger {
namespace {

// Against a rank that has overwritten its own tables.
constexpr size_t kMostModules = 4096;
constexpr size_t kMostEntries = 1 << 22;

template <typename Entry>
std::vector<Entry> entries_in(std::string_view bytes) {
  std::vector<Entry> entries(bytes.size() / sizeof(Entry));
  bytes.copy(reinterpret_cast<char*>(entries.data()), entries.size() * sizeof(Entry));
  return entries;
}

uint32_t gnu_hash(std::string_view name) {
  uint32_t hash = 5381;
  for (const unsigned char letter : name) hash = hash * 33 + letter;
  return hash;
}

}  // namespace

void Image::read_auxiliary_vector(ThreadId thread) {
  const std::string reply = machine_.answer(thread, "qXfer:auxv:read::0,1000");
  std::map<uint64_t, uint64_t> values;
  for (const auto& entry : entries_in<Elf64_auxv_t>(unescape_binary(reply.substr(1)))) {
    values[entry.a_type] = entry.a_un.a_val;
  }
  entry_ = values[AT_ENTRY];
  const std::vector<Segment> unmoved = read_segments(values[AT_PHDR], values[AT_PHNUM], 0);
  const auto own = std::ranges::find(unmoved, uint32_t{PT_PHDR}, &Segment::type);
  program_ =
      read_segments(values[AT_PHDR], values[AT_PHNUM], own != unmoved.end() ? values[AT_PHDR] - own->span.begin : 0);
}

std::vector<Image::Segment> Image::read_segments(Address headers, size_t count, Address bias) {
  std::vector<Segment> segments;
  for (const auto& header : entries_in<Elf64_Phdr>(machine_.read(headers, count * sizeof(Elf64_Phdr)))) {
    segments.push_back(
        {header.p_type, header.p_flags, {bias + header.p_vaddr, bias + header.p_vaddr + header.p_memsz}});
  }
  return segments;
}

std::vector<Image::Segment> Image::segments_of(const LoadedModule& module) {
  if (module.name.empty()) return program_;
  const auto header = machine_.read_value<Elf64_Ehdr>(module.bias);
  return read_segments(module.bias + header.e_phoff, header.e_phnum, module.bias);
}

Address Image::dynamic_entry(Address dynamic, int64_t tag) {
  for (const auto& entry : entries_in<Elf64_Dyn>(machine_.read(dynamic, 256 * sizeof(Elf64_Dyn)))) {
    if (entry.d_tag == DT_NULL) break;
    if (entry.d_tag == tag) return entry.d_un.d_ptr;
  }
  return 0;
}

Address Image::debug_record() {
  const auto dynamic = std::ranges::find(program_, uint32_t{PT_DYNAMIC}, &Segment::type);
  return dynamic != program_.end() ? dynamic_entry(dynamic->span.begin, DT_DEBUG) : 0;
}

std::vector<LoadedModule> Image::modules() {
  std::vector<LoadedModule> found;
  auto at = reinterpret_cast<Address>(machine_.read_value<r_debug>(debug_record()).r_map);
  while (at != 0 && found.size() < kMostModules) {
    const auto link = machine_.read_value<link_map>(at);
    const std::string name = found.empty() ? "" : machine_.read_text(reinterpret_cast<Address>(link.l_name));
    found.push_back({name, at, link.l_addr, reinterpret_cast<Address>(link.l_ld)});
    at = reinterpret_cast<Address>(link.l_next);
  }
  if (found.empty()) found.emplace_back();  // Linked statically.
  return found;
}

Address Image::loader_hook() { return machine_.read_value<r_debug>(debug_record()).r_brk; }

bool Image::is_unloading() { return machine_.read_value<r_debug>(debug_record()).r_state == r_debug::RT_DELETE; }

Span Image::program_data() {
  Span data;
  for (const Segment& segment : program_) {
    if (segment.type == PT_LOAD && (segment.flags & PF_W) != 0) data = segment.span;
  }
  return data;
}

Address Image::symbol(std::string_view module, std::string_view name) {
  for (const LoadedModule& loaded : modules()) {
    if (!fs::path(loaded.name).filename().string().starts_with(module)) continue;
    const Address table = dynamic_entry(loaded.dynamic, DT_GNU_HASH);
    const Address symbols = dynamic_entry(loaded.dynamic, DT_SYMTAB), names = dynamic_entry(loaded.dynamic, DT_STRTAB);
    const auto [bucket_count, first_symbol, filter_words, shift] = machine_.read_value<std::array<uint32_t, 4>>(table);
    if (bucket_count == 0) continue;
    const Address buckets = table + 16 + 8 * Address{filter_words}, chains = buckets + 4 * Address{bucket_count};
    auto index = machine_.read_value<uint32_t>(buckets + 4 * Address{gnu_hash(name) % bucket_count});
    for (; index >= first_symbol && index < kMostEntries; ++index) {
      const auto found = machine_.read_value<Elf64_Sym>(symbols + index * sizeof(Elf64_Sym));
      if (machine_.read_text(names + found.st_name) == name) return loaded.bias + found.st_value;
      if (machine_.read_value<uint32_t>(chains + 4 * Address{index - first_symbol}) % 2 != 0) break;
    }
  }
  return 0;
}

Span Image::function_at(Address pc) {
  // A library's code lies between its base and its dynamic section.
  std::vector<LoadedModule> candidates = modules();
  std::erase_if(candidates, [&](const auto& module) {
    return !module.name.empty() && !Span{module.bias, module.dynamic}.holds(pc);
  });
  for (const LoadedModule& module : candidates) {
    const std::vector<Segment> segments = segments_of(module);
    const auto index = std::ranges::find(segments, uint32_t{PT_GNU_EH_FRAME}, &Segment::type);
    if (index == segments.end() || std::ranges::none_of(segments, [&](auto& one) { return one.span.holds(pc); }))
      continue;

    // Every linker writes this table as pairs of 32-bit offsets from its header: a function, and its description.
    const Address base = index->span.begin;
    const auto entry = [&](size_t number) {
      return machine_.read_value<std::array<int32_t, 2>>(base + 12 + 8 * number);
    };
    size_t low = 0;
    for (size_t high = machine_.read_value<uint32_t>(base + 8); high > low + 1;) {
      const size_t middle = (low + high) / 2;
      (base + entry(middle)[0] <= pc ? low : high) = middle;
    }
    const auto [start, description] = entry(low);
    const Span function{base + start, base + start + machine_.read_value<uint32_t>(base + description + 12)};
    if (function.holds(pc)) return function;
  }
  return {};
}

// As libthread_db does it: glibc describes the one field whose place varies.
Address Image::thread_local_address(Address thread_pointer, Address link_map, uint64_t offset) {
  Address description = symbol("libc.so", "_thread_db_link_map_l_tls_modid");
  if (description == 0) description = symbol("libpthread.so", "_thread_db_link_map_l_tls_modid");
  const uint64_t module = machine_.read_value(link_map + machine_.read_value<uint32_t>(description + 8));
  const Address block = machine_.read_value(machine_.read_value(thread_pointer + 8) + 16 * module);
  return description == 0 || block == 0 || block == UINT64_MAX ? 0 : block + offset;
}

}  // namespace mpirr::debugger
