#include "journal/cycles/stubs.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "journal/cycles/reading.h"

extern "C" void* __libc_stack_end;

namespace mpirr::journal::cycles {
namespace {

constexpr size_t kJumpSize = 5, kStubSize = 37, kLongestPatch = sizeof(MpirrCycleSite::patch);
constexpr char kJump = '\xe9', kIdlePrefix = '\x40';
// How far a stub may be from the jump to it.
constexpr uintptr_t kNeighbourhood = 16 * kPageSize;
// Root may map the lowest pages, which must go on catching null pointers.
constexpr Range kUserSpace = {1 << 20, (uintptr_t{1} << 47) - kPageSize};

// What the main stack may grow into, with the kernel's gap below it. A program may raise its limit.
Range stack_room() {
  constexpr uintptr_t kGap = 2 << 20, kLeastRoom = 128 << 20, kMostLikelyStack = uintptr_t{1} << 36;
  rlimit limit{};
  getrlimit(RLIMIT_STACK, &limit);
  const auto top = reinterpret_cast<uintptr_t>(__libc_stack_end);
  return {top - std::min(top, std::clamp(limit.rlim_cur, kLeastRoom, kMostLikelyStack) + kGap), top};
}

// Beyond this, a page may stand in the heap's way. malloc then maps what it needs.
Range heap_room() {
  constexpr uintptr_t kRoom = 256 << 20;
  const auto end = static_cast<uintptr_t>(syscall(SYS_brk, 0));
  return {page_of(end), end + kRoom};
}

class Assembler {
 public:
  explicit Assembler(uintptr_t address) : next_(address) {}

  Assembler& code(std::string_view bytes) {
    next_ += bytes.copy(reinterpret_cast<char*>(next_), bytes.size());
    return *this;
  }
  Assembler& value(auto number) { return code({reinterpret_cast<const char*>(&number), sizeof number}); }
  Assembler& distance_to(uintptr_t target) { return value(static_cast<int32_t>(target - next_ - sizeof(int32_t))); }

 private:
  uintptr_t next_;
};

// This and the next return the address of the jump back.
uintptr_t write_stub(uintptr_t stub, Range instruction) {
  const auto entry = instruction.end - instruction.begin == 2 ? mpirr_rdtsc : mpirr_rdtscp;
  Assembler out(stub);
  out.code("\x48\x8d\x05").distance_to(instruction.end);  // lea next(%rip), %rax
  out.code("\x48\x8d\x64\x24\x80");                       // lea -128(%rsp), %rsp: past the red zone
  out.code("\x48\xba").value(entry).code("\xff\xd2");     // movabs $entry, %rdx; call *%rdx
  out.code("\x48\x8d\xa4\x24").value(128);                // lea 128(%rsp), %rsp
  out.value(kJump).distance_to(instruction.end);
  return stub + kStubSize - kJumpSize;
}

uintptr_t write_copy(uintptr_t stub, Range instruction) {
  const std::string_view bytes(reinterpret_cast<const char*>(instruction.begin), instruction.end - instruction.begin);
  Assembler(stub).code(bytes).value(kJump).distance_to(instruction.end);
  return stub + bytes.size();
}

// A jump in place of an instruction, after some prefixes.
struct Pun {
  Pun(Range instruction, size_t prefix_count) : prefixes(prefix_count), end(instruction.begin + prefixes + kJumpSize) {
    const uint32_t choices = 1 << 8 * (instruction.end - instruction.begin - prefixes - 1);
    targets.begin = end + static_cast<int32_t>(load<uint32_t>(end - sizeof(int32_t)) & -choices);
    targets.end = targets.begin + choices;
  }

  // Leaves the distances whose last free byte is from 0x60 to 0x7f.
  void narrow() {
    const uintptr_t choices = targets.end - targets.begin;
    targets = {targets.begin + choices / 8 * 3, targets.begin + choices / 2};
  }

  size_t prefixes;
  uintptr_t end;
  Range targets;
};

}  // namespace

std::optional<MpirrCycleSite> Stubs::add_jump(Range instruction, uintptr_t limit) {
  return add_pun(Kind::kReading, instruction, limit);
}

std::optional<MpirrCycleSite> Stubs::add_detour(Range instruction, uintptr_t limit) {
  return instruction.holds(instruction.begin, kLongestPatch) ? add_pun(Kind::kCopy, instruction, limit) : std::nullopt;
}

std::optional<MpirrCycleSite> Stubs::add_pun(Kind kind, Range instruction, uintptr_t limit) {
  const size_t size = std::min(instruction.end - instruction.begin, kLongestPatch);
  std::vector<Pun> puns;
  for (size_t prefixes = 0; prefixes < size && instruction.begin + prefixes + kJumpSize <= limit; ++prefixes) {
    Pun& pun = puns.emplace_back(Range{instruction.begin, instruction.begin + size}, prefixes);
    if (kind == Kind::kCopy) pun.narrow();
  }
  // Above a program, its heap grows.
  std::stable_partition(puns.begin(), puns.end(),
                        [&](const Pun& pun) { return pun.targets.begin < instruction.begin; });

  for (const Pun& pun : puns) {
    // Sites that are close have targets that are, so there is only a second jump.
    const uintptr_t hop = reserve(pun.targets, kJumpSize);
    auto site = hop != 0 ? add_stub(kind, instruction, {hop + kPageSize / 16, hop + kNeighbourhood}) : std::nullopt;
    if (!site) continue;
    Assembler(hop).value(kJump).distance_to(std::exchange(site->hop, hop));
    site->jump_size = pun.end - instruction.begin;
    const uintptr_t distance = hop - pun.end;
    const std::string jump =
        std::string(pun.prefixes, kIdlePrefix) + kJump + static_cast<char>(distance) + static_cast<char>(distance >> 8);
    jump.copy(site->patch.data(), size);
    return site;
  }
  return std::nullopt;
}

std::optional<MpirrCycleSite> Stubs::add_trap(Range instruction) {
  constexpr uintptr_t kStride = 1 << 28;
  const uintptr_t middle = instruction.begin & -kStride;
  for (uintptr_t at = middle - std::min(middle, 6 * kStride); at < middle + 7 * kStride; at += kStride) {
    const uintptr_t first = std::max(at, kUserSpace.begin);
    if (const auto site = add_stub(Kind::kReading, instruction, {first, first + kNeighbourhood})) return site;
  }
  return std::nullopt;
}

// The site is as for a trap.
std::optional<MpirrCycleSite> Stubs::add_stub(Kind kind, Range instruction, Range starts) {
  const uintptr_t stub = reserve(starts, kStubSize);
  if (stub == 0 || std::abs(static_cast<int64_t>(instruction.end - stub)) > INT32_MAX - int{kStubSize})
    return std::nullopt;
  const uintptr_t exit = (kind == Kind::kCopy ? write_copy : write_stub)(stub, instruction);
  const auto size = static_cast<uint8_t>(std::min(instruction.end - instruction.begin, kLongestPatch));
  MpirrCycleSite site{instruction.begin, stub, exit, size, size, {}, {'\x0f', '\x0b', '\x90'}};
  std::copy_n(reinterpret_cast<const char*>(instruction.begin), size, site.original.begin());
  return site;
}

// Returns one of `starts` that has so many free bytes, or 0. The last page is tried first.
uintptr_t Stubs::reserve(Range starts, size_t size) {
  const bool may_share = !pages_.empty() && starts.holds(pages_.back());
  const uintptr_t shared = may_share ? reserve_first({pages_.back(), starts.end}, size) : 0;
  return shared != 0 ? shared : reserve_first(starts, size);
}

uintptr_t Stubs::reserve_first(Range starts, size_t size) {
  for (uintptr_t at = starts.begin; at < starts.end;) {
    const Range wanted{at, at + size};
    const auto next = std::ranges::upper_bound(used_, at, {}, &Range::end);
    if (next != used_.end() && next->overlaps(wanted)) {
      at = next->end;
    } else if (!map_page(page_of(at)) || !map_page(page_of(wanted.end - 1))) {
      at = page_of(at) + kPageSize;
    } else {
      used_.insert(next, wanted);
      return at;
    }
  }
  return 0;
}

bool Stubs::map_page(uintptr_t page) {
  if (std::ranges::count(pages_, page) > 0) return true;
  static const Range kStackRoom = stack_room(), kHeapRoom = heap_room();
  if (!kUserSpace.holds(page) || kStackRoom.holds(page) || kHeapRoom.holds(page)) return false;
  // By number, past the MPI library's hooks and ours. The address is a hint, which is taken if the place is free.
  const auto mapped = static_cast<uintptr_t>(
      syscall(SYS_mmap, page, kPageSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (mapped == page) pages_.push_back(page);
  if (mapped != page && mapped != UINTPTR_MAX) syscall(SYS_munmap, mapped, kPageSize);
  return mapped == page;
}

bool Stubs::finish() const {
  return std::ranges::all_of(pages_, [](uintptr_t page) { return protect({page, page + 1}, PROT_READ | PROT_EXEC); });
}

void Stubs::unmap() const {
  for (const uintptr_t page : pages_) syscall(SYS_munmap, page, kPageSize);
}

}  // namespace mpirr::journal::cycles
