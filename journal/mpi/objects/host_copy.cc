#include "journal/mpi/objects/host_copy.h"

#include <algorithm>
#include <array>

namespace mpirr::journal::mpi {
namespace {

// docs/gpus.md states it.
constexpr uint64_t kWidestGaps = 1 << 30;

}  // namespace

std::optional<HostCopy> HostCopy::blank(const Region& on_device) {
  const Bytes hull = on_device.hull();
  if (hull.size() > on_device.bytes + kWidestGaps || !can_pack(on_device)) return std::nullopt;
  HostCopy copy;
  copy.original_ = on_device;
  copy.start_ = const_cast<std::byte*>(hull.data());
  copy.bytes_.resize(hull.size());
  return copy;
}

std::optional<HostCopy> HostCopy::of(const Region& on_device) {
  std::optional<HostCopy> copy = blank(on_device);
  if (!copy) return copy;
  const std::array whole{Copy{copy->bytes_.data(), copy->start_, copy->bytes_.size()}};
  if (!copy_with_gpu(on_device.memory, copy->start_, whole)) copy.reset();
  return copy;
}

bool HostCopy::fill_device(const Region& on_device, Bytes bytes) {
  if (std::byte* range = on_device.range()) {
    return copy_with_gpu(on_device.memory, range, std::array{Copy{range, bytes.data(), bytes.size()}});
  }
  std::optional<HostCopy> copy = blank(on_device);
  if (!copy) return false;
  // Only the library knows where the bytes go, so it first marks those places.
  constexpr std::byte kMark{0xff};
  fill(copy->region(), std::vector(bytes.size(), kMark));
  std::vector<Copy> runs;
  const std::vector<std::byte>& marks = copy->bytes_;
  for (auto first = std::ranges::find(marks, kMark); first != marks.end();) {
    const auto end = std::find(first, marks.end(), std::byte{});
    runs.push_back({copy->start_ + (first - marks.begin()), &*first, static_cast<size_t>(end - first)});
    first = std::find(end, marks.end(), kMark);
  }
  fill(copy->region(), bytes);
  return copy_with_gpu(on_device.memory, copy->start_, runs);
}

Region HostCopy::region() {
  Region on_host = original_;
  on_host.address = handle_of<std::byte*>(key_of(bytes_.data()) + key_of(original_.address) - key_of(start_));
  on_host.memory = Memory::kHost;
  return on_host;
}

}  // namespace mpirr::journal::mpi
