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

struct CpuidRecord {
  uint32_t leaf, subleaf;
  CpuidWords words;
};

CpuidWords cpuid_of(const Header& header, uint32_t leaf) {
  for (size_t offset = 0; offset < header.cpuid_records.size(); offset += sizeof(CpuidRecord)) {
    const auto entry = value_in<CpuidRecord>(std::string_view(header.cpuid_records).substr(offset));
    if (entry.leaf == leaf && (entry.subleaf == 0 || entry.subleaf == UINT32_MAX)) return entry.words;
  }
  return {};
}

}  // namespace

Header this_cpu() {
  Header header{.cpuid_faulting = syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1) == 0};
  for (const uint32_t leaf : {1U, 7U, kXsaveLeaf}) {
    CpuidRecord record{leaf};
    auto& [eax, ebx, ecx, edx] = record.words;
    __get_cpuid_count(leaf, 0, &eax, &ebx, &ecx, &edx);
    header.cpuid_records.append(reinterpret_cast<const char*>(&record), sizeof record);
  }
  return header;
}

std::optional<std::string> cpu_misfit(const Header& recorded, const Header& here) {
  for (const auto& [name, leaf, word, bit] : kCpuFeatures) {
    if ((cpuid_of(recorded, leaf)[word] & bit & ~cpuid_of(here, leaf)[word]) != 0) {
      return fmt::format("this CPU lacks {}", name);
    }
  }
  if (cpuid_of(recorded, kXsaveLeaf)[kEbx] != cpuid_of(here, kXsaveLeaf)[kEbx]) {
    return "this CPU saves its registers in another layout";
  }
  if (recorded.cpuid_faulting && !here.cpuid_faulting) return "this CPU cannot trap CPUID";
  if (!recorded.cpuid_faulting && cpuid_of(recorded, 1)[kEax] != cpuid_of(here, 1)[kEax]) {
    return "the trace needs the very model of CPU that it was recorded on";
  }
  return std::nullopt;
}

}  // namespace mpirr::rr
