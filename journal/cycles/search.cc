#include "journal/cycles/search.h"

#include <emmintrin.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>
#include <utility>

#include "base/x86.h"

// libgcc's. The last of `bases` becomes the start of the function.
extern "C" const void* _Unwind_Find_FDE(const void* address, std::array<uintptr_t, 3>* bases);

namespace mpirr::journal::cycles {
namespace {

// Every byte of every library passes through here.
std::vector<Range> find_bytes(Range code) {
  std::vector<Range> found;
  const auto look_at = [&](uintptr_t at) {
    if (!code.holds(at, 2)) return;
    if (load<uint16_t>(at) == 0x310f) found.push_back({at, at + 2});
    if (load<uint16_t>(at) == 0x010f && code.holds(at, 3) && load<uint8_t>(at + 2) == 0xf9)
      found.push_back({at, at + 3});
  };
  const auto equal = [](uintptr_t at, char byte) {
    return _mm_cmpeq_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i*>(at)), _mm_set1_epi8(byte));
  };
  const auto starts = [&](uintptr_t at) { return equal(at, 0x0f) & (equal(at + 1, 0x31) | equal(at + 1, 0x01)); };
  uintptr_t at = code.begin;
  for (; at + 64 < code.end; at += 64) {
    if (_mm_movemask_epi8(starts(at) | starts(at + 16) | starts(at + 32) | starts(at + 48)) == 0) continue;
    for (uintptr_t one = at; one < at + 64; ++one) look_at(one);
  }
  for (; at < code.end; ++at) look_at(at);
  return found;
}

// Empty if no unwind table covers it, or one that is not encoded as every toolchain's for the small code model.
Range function_at(uintptr_t address) {
  std::array<uintptr_t, 3> bases{};
  const auto entry = reinterpret_cast<uintptr_t>(_Unwind_Find_FDE(reinterpret_cast<const void*>(address), &bases));
  if (entry == 0 || entry + 8 + load<int32_t>(entry + 8) != bases[2]) return {};
  return {bases[2], bases[2] + load<uint32_t>(entry + 12)};
}

Range segment_at(const dl_phdr_info& module, uintptr_t address) {
  for (const ElfW(Phdr) & segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
    if (const Range range = range_of(module, segment, PF_R); range.holds(address)) return range;
  }
  return {};
}

class Function {
 public:
  enum class Byte : uint8_t { kInside, kStart, kReachedStart };

  Function(const dl_phdr_info& module, Range range)
      : module_(module), range_(range), bytes_(range.end - range.begin, Byte::kInside) {
    has_paths_to_follow_ = decode_all();
    if (!has_paths_to_follow_) std::ranges::fill(bytes_, Byte::kStart);  // For all that we know.
  }

  [[nodiscard]] bool holds(uintptr_t address) const { return range_.holds(address); }

  // Most matches lie inside an instruction, and need no paths.
  Byte classify(uintptr_t address) {
    if (at(address) == Byte::kStart && std::exchange(has_paths_to_follow_, false)) follow_paths();
    return at(address);
  }

 private:
  [[nodiscard]] Byte at(uintptr_t address) const { return bytes_[address - range_.begin]; }

  // False unless instructions fill it, and all of its jumps agree about where they start.
  bool decode_all() {
    std::vector<uintptr_t> targets;
    for (uintptr_t next = range_.begin; next < range_.end;) {
      const auto instruction = x86::decode(next, range_.end);
      if (!instruction) return false;
      bytes_[next - range_.begin] = Byte::kStart;
      if (holds(instruction->target)) targets.push_back(instruction->target);
      for (const uintptr_t address : instruction->mentions) {
        if (holds(address)) mentioned_.insert(address);
      }
      next = instruction->end;
    }
    return std::ranges::all_of(targets, [&](uintptr_t target) { return at(target) == Byte::kStart; });
  }

  // Data may follow a call that never returns. It shows by its address being taken, or by leading nowhere.
  [[nodiscard]] bool falls_into_code(const x86::Instruction& from) const {
    if (!from.goes_on || mentioned_.contains(from.end)) return false;
    if (!from.is_call) return true;
    // A call into the function's own middle is a way to get the address of data.
    if (from.target >= from.end && holds(from.target)) return false;
    const auto mention = mentioned_.lower_bound(from.end);
    const uintptr_t limit = mention != mentioned_.end() ? *mention : range_.end;
    for (auto next = x86::decode(from.end, limit); next; next = x86::decode(next->end, limit)) {
      if (!next->goes_on || next->is_call) return true;
    }
    return false;
  }

  void follow_paths() {
    std::vector<uintptr_t> open = {range_.begin}, tables;
    bool has_computed_jump = false;
    while (!open.empty()) {
      const uintptr_t next = open.back();
      open.pop_back();
      const auto instruction = holds(next) && at(next) == Byte::kStart ? x86::decode(next, range_.end) : std::nullopt;
      if (!instruction) continue;
      bytes_[next - range_.begin] = Byte::kReachedStart;
      if (falls_into_code(*instruction)) open.push_back(instruction->end);
      open.push_back(instruction->target);
      if (instruction->table != 0) tables.push_back(instruction->table);
      has_computed_jump |= instruction->is_computed_jump;
      for (; has_computed_jump && !tables.empty(); tables.pop_back()) {
        add_cases<int32_t>(tables.back(), tables.back(), open);
        add_cases<int64_t>(tables.back(), 0, open);
      }
    }
  }

  // Reads on for as long as the entries lead to code. Some may be in the function's cold part, which lies elsewhere.
  template <typename Entry>
  void add_cases(uintptr_t table, uintptr_t base, std::vector<uintptr_t>& open) const {
    const Range data = segment_at(module_, table), code = segment_at(module_, range_.begin);
    for (uintptr_t entry = table; data.holds(entry, sizeof(Entry)); entry += sizeof(Entry)) {
      const uintptr_t target = base + load<Entry>(entry);
      if (!code.holds(target) || (holds(target) && at(target) == Byte::kInside)) break;
      open.push_back(target);
    }
  }

  const dl_phdr_info& module_;
  Range range_;
  std::vector<Byte> bytes_;
  std::set<uintptr_t> mentioned_;  // Its own addresses that it takes, other than to jump there.
  bool has_paths_to_follow_ = false;
};

}  // namespace

Range range_of(const dl_phdr_info& module, const ElfW(Phdr) & segment, unsigned flags) {
  if (segment.p_type != PT_LOAD || (segment.p_flags & flags) != flags) return {};
  return {module.dlpi_addr + segment.p_vaddr, module.dlpi_addr + segment.p_vaddr + segment.p_filesz};
}

Matches search(const dl_phdr_info& module, Range code) {
  Matches matches;
  std::optional<Function> function;
  for (const Range match : find_bytes(code)) {
    if (!function || !function->holds(match.begin)) {
      const Range range = function_at(match.begin);
      function.emplace(module, code.holds(range.begin, range.end - range.begin) ? range : Range());
    }
    const auto byte = function->holds(match.begin) ? function->classify(match.begin) : Function::Byte::kStart;
    if (byte == Function::Byte::kReachedStart) matches.certain.push_back(match);
    if (byte == Function::Byte::kStart) matches.doubtful.push_back(match);
  }
  return matches;
}

}  // namespace mpirr::journal::cycles
