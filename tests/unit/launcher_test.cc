#include <gmock/gmock.h>

#include "launcher/placement.h"
#include "launcher/profile.h"
#include "recording/shared_mappings.h"
#include "tests/unit/expect_error.h"

namespace mpirr::launcher {
namespace {

using recording::is_device;
using testing::ElementsAre;
using testing::FieldsAre;

Placement placement_in(std::vector<std::string> variables) {
  return find_placement(Environment(std::move(variables)), [] { return "kvs_1"; });
}

TEST(Placement, AnMpirunInsideAnAllocationWinsOverSlurm) {
  const std::vector<std::string> step{"SLURM_STEP_NUM_TASKS=4", "SLURM_PROCID=3", "SLURM_JOB_ID=77", "SLURM_STEP_ID=2",
                                      "SLURM_STEP_TASKS_PER_NODE=2(x2)"};
  EXPECT_THAT(placement_in(step), FieldsAre("slurm", "77.2", 3, 4, 0, 2));
  std::vector<std::string> hydra{"PMI_RANK=5", "PMI_SIZE=8", "MPI_LOCALNRANKS=2", "MPI_LOCALRANKID=1"};
  hydra.insert(hydra.end(), step.begin(), step.end());
  EXPECT_THAT(placement_in(hydra), FieldsAre("hydra", "kvs_1", 5, 8, 1, 2));
}

TEST(Placement, JobsOfOneRankInTheSameStepAreToldApart) {
  const std::vector<std::string> shell{"SLURM_STEP_NUM_TASKS=1", "SLURM_PROCID=0", "SLURM_JOB_ID=77",
                                       "SLURM_STEP_ID=0"};
  EXPECT_NE(placement_in(shell).job_id, placement_in(shell).job_id);
}

TEST(Placement, RefusesARankOutsideItsJob) {
  EXPECT_THAT([] { placement_in({"FLUX_TASK_RANK=2", "FLUX_JOB_SIZE=2"}); }, fails_with("FLUX_JOB_SIZE"));
}

TEST(Profile, KeepsTheUsersThreadsAndInterfacesThatExist) {
  Environment environment({"OMP_NUM_THREADS=3", "UCX_NET_DEVICES=lo", "FI_TCP_IFACE=lo"});
  EXPECT_THAT(apply_socket_profile({.fabric = {"tcp", {"lo"}}, .cpus = 8}, environment).overridden, ElementsAre());
  EXPECT_EQ(environment.get("OMP_NUM_THREADS"), "3");
  EXPECT_EQ(environment.get("FI_TCP_IFACE"), "lo");
}

TEST(Profile, TakesTheProviderAndInterfaceThatLibfabricOffers) {
  Environment environment({"FI_PROVIDER=verbs", "FI_SOCKETS_IFACE=ib0"});
  EXPECT_THAT(apply_socket_profile({.fabric = {"sockets", {"lo"}}}, environment).overridden,
              ElementsAre("FI_PROVIDER=verbs (now sockets)", "FI_SOCKETS_IFACE=ib0 (now unset)"));
  EXPECT_FALSE(environment.has("FI_SOCKETS_IFACE"));
}

TEST(Profile, AddsToTheUsersExclusions) {
  Environment environment({"OMPI_MCA_coll=^tuned"});
  EXPECT_THAT(apply_socket_profile({}, environment).overridden, ElementsAre());
  EXPECT_EQ(environment.get("OMPI_MCA_coll"), "^tuned,sm,han,hcoll,ucc");
}

TEST(SharedMappings, OnlySharedOnesAreListedAndDevicesAreKnown) {
  const auto mappings =
      recording::shared_among(parse_mappings("7f00000000-7f00001000 r-xp 00000000 fe:00 11    /usr/lib/libc.so.6\n"
                                             "7f00001000-7f00003000 rw-s 00002000 00:1f 17    /dev/shm/a b (deleted)\n"
                                             "7f00003000-7f00004000 -w-s 00000000 00:05 30    /dev/infiniband/uverbs0\n"
                                             "7f00004000-7f00005000 rw-s 00000000 00:05 31    /dev/nvidiactl\n"));
  ASSERT_EQ(mappings.size(), 3U);
  EXPECT_THAT(mappings[0], FieldsAre("/dev/shm/a b", 0x1fU, 17U, 0x2000U, 0x2000U, true));
  EXPECT_TRUE(!is_device(mappings[0].path) && is_device(mappings[1].path) && is_device(mappings[2].path));
}

}  // namespace
}  // namespace mpirr::launcher
