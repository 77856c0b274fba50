// What decides whether a recording can travel: its secrets, and the CPU that it needs.
#include <cpuid.h>
#include <gmock/gmock.h>

#include <array>

#include "format/journal_encoding.h"
#include "pack/secrets.h"
#include "rr/cpu_fit.h"

namespace mpirr::pack_test {

using testing::HasSubstr;
using testing::Optional;

TEST(Secrets, AreToldByNameOrValue) {
  for (const char* entry :
       {"GITHUB_TOKEN=x", "AWS_SECRET_ACCESS_KEY=x", "PGPASSWORD=x", "MYSQL_PWD=x", "api_key2=x", "SLURM_JWT=x",
        "https_proxy=http://me:x@localhost", "A=a://b c://d@e", "ID=-----BEGIN RSA PRIVATE KEY-----"}) {
    EXPECT_TRUE(pack::looks_secret(entry)) << entry;
  }
  for (const char* entry : {"PWD=/a", "OLDPWD=/a", "PATH=/bin", "MAX_TOKENS=9", "KEYBOARD=us", "NUM_PASSES=3",
                            "AUTHOR=me@localhost", "URL=http://localhost/a@b", "MODE=TOKEN", "", "="}) {
    EXPECT_FALSE(pack::looks_secret(entry)) << entry;
  }
}

rr::Header cpu(uint32_t model, uint32_t features, uint32_t register_bytes, bool traps_cpuid) {
  const std::array<uint32_t, 18> records = {1,  UINT32_MAX, model, 0,
                                            0,  0,  //
                                            7,  0,          0,     features,
                                            0,  0,  //
                                            13, 0,          0,     register_bytes,
                                            0,  0};
  return {.cpuid_faulting = traps_cpuid, .cpuid_records = std::string(format::as_text(format::bytes_of(records)))};
}

TEST(CpuFit, TheRecordingCpuFits) { EXPECT_EQ(rr::cpu_misfit(rr::this_cpu()), std::nullopt); }

TEST(CpuFit, AnotherModelFitsIfCpuidIsReplayedAndNoFeatureLacks) {
  const rr::Header recorded = cpu(1, bit_AVX2, 832, true);
  EXPECT_EQ(rr::cpu_misfit(recorded, cpu(2, bit_AVX2 | bit_SHA, 832, true)), std::nullopt);
  EXPECT_THAT(rr::cpu_misfit(recorded, cpu(2, bit_SHA, 832, true)), Optional(HasSubstr("lacks AVX2")));
  EXPECT_THAT(rr::cpu_misfit(recorded, cpu(2, bit_AVX2, 2440, true)), Optional(HasSubstr("another layout")));
  EXPECT_THAT(rr::cpu_misfit(recorded, cpu(2, bit_AVX2, 832, false)), Optional(HasSubstr("cannot trap CPUID")));
}

TEST(CpuFit, OnlyTheSameModelFitsIfCpuidWasNotRecorded) {
  const rr::Header recorded = cpu(1, bit_AVX2, 832, false);
  EXPECT_EQ(rr::cpu_misfit(recorded, cpu(1, bit_AVX2, 832, true)), std::nullopt);
  EXPECT_THAT(rr::cpu_misfit(recorded, cpu(2, bit_AVX2, 832, true)), Optional(HasSubstr("the very model")));
}

}  // namespace mpirr::pack_test
