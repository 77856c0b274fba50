#include "rr/mappings.h"

#include <sys/mman.h>

#include "rr/stream.h"

namespace mpirr::rr {
namespace {

// Offsets and pointer indices in rr's MMap message.
namespace mmap_at {
constexpr size_t kStart = 8, kEnd = 16, kOffset = 48, kDevice = 24, kInode = 32, kProtection = 40, kFlags = 44,
                 kMode = 56, kOwner = 60, kSource = 68, kSize = 72, kModified = 80;
constexpr unsigned kPath = 0, kBacking = 1;
}  // namespace mmap_at

constexpr uint16_t kSourceFile = 2;

std::string_view backing_of(Record record) {
  return field<uint16_t>(record, mmap_at::kSource) == kSourceFile ? bytes_field(record, mmap_at::kBacking) : "";
}

}  // namespace

std::vector<MappedFile> read_mapped_files(const fs::path& trace) {
  std::vector<MappedFile> files;
  for_each_record(trace / kMappingsName, [&](Record record, uint64_t /*position*/) {
    if (!bytes_field(record, mmap_at::kPath).starts_with('/')) return;
    files.push_back({.path = std::string(bytes_field(record, mmap_at::kPath)),
                     .device = field<uint64_t>(record, mmap_at::kDevice),
                     .inode = field<uint64_t>(record, mmap_at::kInode),
                     .offset = field<uint64_t>(record, mmap_at::kOffset),
                     .length = field<uint64_t>(record, mmap_at::kEnd) - field<uint64_t>(record, mmap_at::kStart),
                     .owner = field<uint32_t>(record, mmap_at::kOwner),
                     .size = field<int64_t>(record, mmap_at::kSize),
                     .modified = field<int64_t>(record, mmap_at::kModified),
                     .shared = (field<uint32_t>(record, mmap_at::kFlags) & MAP_SHARED) != 0,
                     .writable = (field<uint32_t>(record, mmap_at::kProtection) & PROT_WRITE) != 0,
                     .backing = std::string(backing_of(record))});
  });
  return files;
}

void move_backing_files(const fs::path& trace, const std::map<std::string, std::string>& moves) {
  edit_records(trace / kMappingsName, [&](capnp::AnyStruct::Builder record) {
    const std::string backing(backing_of(record.asReader()));
    auto data = record.getDataSection();
    if (backing.empty() || data.size() < mmap_at::kModified + sizeof(int64_t)) return;
    // rr checks nothing if the mode, owner, group and time are all zero.
    memset(&data[mmap_at::kMode], 0, mmap_at::kSource - mmap_at::kMode);
    memset(&data[mmap_at::kModified], 0, sizeof(int64_t));
    if (const auto move = moves.find(backing); move != moves.end()) {
      record.getPointerSection()[mmap_at::kBacking].setAs<capnp::Data>(kj::StringPtr(move->second.c_str()).asBytes());
    }
  });
}

}  // namespace mpirr::rr
