#include "format/edits.h"

namespace mpirr::format {
namespace {

// So many equal bytes are taken to mean that two heads are in step again.
constexpr size_t kAnchorSize = 8;

// After how many bytes of `old` and of `head` they are in step. The stride doubles, or heads with nothing in common
// would take the square of their length.
std::pair<size_t, size_t> find_anchor(std::string_view old, std::string_view head) {
  for (size_t added = 0; !old.empty() && added + kAnchorSize <= head.size(); added = 2 * added + 1) {
    if (const void* found = memmem(old.data(), old.size(), &head[added], kAnchorSize)) {
      return {static_cast<const char*>(found) - old.data(), added};
    }
  }
  return {old.size(), head.size()};
}

}  // namespace

[[gnu::noinline]] std::byte* VaryingBytes::widen(std::byte* out, std::string_view first, Bytes head) {
  std::byte* const end = std::fill_n(out, (head.size() + 7) / 8, std::byte{});
  runs_.clear();
  for (size_t at = 0; at < head.size(); ++at) {
    if (first[at] != as_text(head)[at]) fixed_[at] = 0;
    if (fixed_[at] != 0) continue;
    out[at / 8] |= std::byte{1} << at % 8;
    if (at > 0 && fixed_[at - 1] == 0 && runs_.back().size < sizeof(uint64_t)) {
      ++runs_.back().size;
    } else {
      const size_t word = std::min(at, head.size() - sizeof(uint64_t));
      runs_.push_back({static_cast<uint8_t>(word), static_cast<uint8_t>(8 * (at - word)), 1});
    }
  }
  return end;
}

std::vector<uint8_t> decode_mask(FieldDecoder& in, size_t head_size) {
  const Bytes mask = in.bytes((head_size + 7) / 8);
  std::vector<uint8_t> places;
  for (size_t at = 0; at < head_size; ++at) {
    if (std::to_integer<int>(mask[at / 8] >> at % 8) % 2 != 0) places.push_back(at);
  }
  return places;
}

std::string describe_splices(std::string_view old, std::string_view head) {
  FieldEncoder edits;
  for (;;) {
    const size_t kept = std::ranges::mismatch(old, head).in1 - old.begin();
    old.remove_prefix(kept);
    head.remove_prefix(kept);
    if (old.empty() && head.empty()) return edits.number(0).string();
    auto [removed, added] = find_anchor(old, head);
    for (; removed > 0 && added > 0 && old[removed - 1] == head[added - 1]; --added) --removed;
    edits.number(kept + 1).number(removed).text(head.substr(0, added));
    old.remove_prefix(removed);
    head.remove_prefix(added);
  }
}

void apply_splices(FieldDecoder& in, std::string& head) {
  for (size_t at = 0; const uint64_t kept = in.number(kMaxHeadSize + 1);) {
    at += kept - 1;
    const uint64_t removed = in.number();
    const std::string_view added = in.text();
    if (at > head.size() || removed > head.size() - at || head.size() + added.size() > kMaxHeadSize + removed) {
      throw Error("a record changes bytes that the one before it lacks");
    }
    head.replace(at, removed, added);
    at += added.size();
  }
}

}  // namespace mpirr::format
