#include "rr/mappings.h"

#include <sys/mman.h>

#include "rr/stream.h"

namespace mpirr::rr {
namespace {

using wire::Mapping;

std::string backing_of(Mapping::Reader mapping) {
  return std::string(mapping.getSource() == Mapping::Source::FILE ? text_of(mapping.getBacking()) : "");
}

}  // namespace

std::vector<MappedFile> read_mapped_files(const fs::path& trace) {
  std::vector<MappedFile> files;
  for_each_record<Mapping>(trace / kMappingsName, [&](Mapping::Reader mapping, uint64_t /*position*/) {
    if (!text_of(mapping.getPath()).starts_with('/')) return;
    files.push_back({.path = std::string(text_of(mapping.getPath())),
                     .device = mapping.getDevice(),
                     .inode = mapping.getInode(),
                     .offset = mapping.getOffset(),
                     .length = mapping.getEnd() - mapping.getStart(),
                     .owner = mapping.getOwner(),
                     .size = mapping.getSize(),
                     .modified = mapping.getModified(),
                     .shared = (mapping.getFlags() & MAP_SHARED) != 0,
                     .writable = (mapping.getProtection() & PROT_WRITE) != 0,
                     .backing = backing_of(mapping)});
  });
  return files;
}

void move_backing_files(const fs::path& trace, const std::map<std::string, std::string>& moves) {
  std::string edited;
  for_each_record<Mapping>(trace / kMappingsName, [&](Mapping::Reader mapping, uint64_t /*position*/) {
    edited += edit_packed(mapping, [&, backing = backing_of(mapping)](Mapping::Builder copy) {
      if (backing.empty()) return;
      // rr checks nothing if these are all zero.
      copy.setMode(0);
      copy.setOwner(0);
      copy.setGroup(0);
      copy.setModified(0);
      if (moves.contains(backing)) copy.setBacking(kj::StringPtr(moves.at(backing).c_str()).asBytes());
    });
  });
  replace_file(trace / kMappingsName, compress_blocks(edited));
}

}  // namespace mpirr::rr
