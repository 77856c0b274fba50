#include "rr/cpu_fit.h"

#include <asm/prctl.h>
#include <cpuid.h>
#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "rr/stream.h"

namespace mpirr::rr {
namespace {

using CpuidWords = std::array<uint32_t, 4>;
enum CpuidWord { kEax, kEbx, kEcx };

struct CpuFeature {
  const char* name;
  uint32_t leaf;
  CpuidWord word;
  uint32_t bit;
};

// Those by which libc, BLAS and MPI libraries choose their code.
constexpr std::array<CpuFeature, 11> kCpuFeatures{{
    {"AVX", 1, kEcx, bit_AVX},
    {"FMA", 1, kEcx, bit_FMA},
    {"AVX2", 7, kEbx, bit_AVX2},
    {"BMI2", 7, kEbx, bit_BMI2},
    {"SHA", 7, kEbx, bit_SHA},
    {"AVX-512F", 7, kEbx, bit_AVX512F},
    {"AVX-512BW", 7, kEbx, bit_AVX512BW},
    {"AVX-512DQ", 7, kEbx, bit_AVX512DQ},
    {"AVX-512VL", 7, kEbx, bit_AVX512VL},
    {"AVX-512VBMI", 7, kEcx, bit_AVX512VBMI},
    {"VAES", 7, kEcx, bit_VAES},
}};

constexpr uint32_t kXsaveLeaf = 13;

CpuidWords own_cpuid(uint32_t leaf) {
  CpuidWords words{};
  __get_cpuid_count(leaf, 0, words.data(), &words[1], &words[2], &words[3]);
  return words;
}

CpuidWords recorded_cpuid(const Header& header, uint32_t leaf) {
  struct Entry {
    uint32_t leaf, subleaf;
    CpuidWords words;
  };
  for (size_t offset = 0; offset < header.cpuid_records.size(); offset += sizeof(Entry)) {
    const auto entry = field<Entry>(header.cpuid_records, offset);
    if (entry.leaf == leaf && (entry.subleaf == 0 || entry.subleaf == UINT32_MAX)) return entry.words;
  }
  return {};
}

}  // namespace

std::optional<std::string> cpu_misfit(const Header& recorded) {
  for (const auto& [name, leaf, word, bit] : kCpuFeatures) {
    if ((recorded_cpuid(recorded, leaf)[word] & bit & ~own_cpuid(leaf)[word]) != 0) {
      return fmt::format("this CPU lacks {}", name);
    }
  }
  if (recorded_cpuid(recorded, kXsaveLeaf)[kEbx] != own_cpuid(kXsaveLeaf)[kEbx]) {
    return "this CPU saves its registers in another layout";
  }
  const bool can_fake_cpuid = syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1) == 0;
  if (recorded.cpuid_faulting && !can_fake_cpuid) return "this CPU cannot trap CPUID";
  if (!recorded.cpuid_faulting && recorded_cpuid(recorded, 1)[kEax] != own_cpuid(1)[kEax]) {
    return "the trace needs the very model of CPU that it was recorded on";
  }
  return std::nullopt;
}

}  // namespace mpirr::rr
