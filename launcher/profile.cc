#include "launcher/profile.h"

#include <fmt/core.h>
#include <net/if.h>

#include <algorithm>

#include "base/text.h"
#include "journal/settings.h"

namespace mpirr::launcher {
namespace {

enum class Strength {
  Required,   // Replaces the user's value, and says so.
  Silent,     // Replaces the launcher's value.
  Preferred,  // Gives way to the user's value.
};

struct Setting {
  const char* name;
  std::string value;  // Empty to unset it.
  Strength strength = Strength::Required;
};

// Those of the user's choice that are network interfaces. An RDMA device is of no use to a TCP transport.
std::string network_interfaces_among(const std::string& devices) {
  if (devices == "all" || devices.starts_with('^')) return devices;
  std::vector<std::string> interfaces;
  for (const std::string_view device : split(devices, ',')) {
    if (if_nametoindex(std::string(device).c_str()) != 0) interfaces.emplace_back(device);
  }
  return interfaces.empty() ? "all" : join(interfaces, ",");
}

// Every library's settings are applied, since a wrapper script or dlopen hides which one the rank will load.
std::vector<Setting> socket_profile(const ProfileFacts& facts, const Environment& environment) {
  std::vector<Setting> profile{
      // Intel MPI and libfabric read these besides the node map.
      {"MPI_LOCALNRANKS", "1", Strength::Silent},
      {"MPI_LOCALRANKID", "0", Strength::Silent},

      // libfabric. Its memory monitors patch libc, or use userfaultfd, which rr refuses.
      {"FI_PROVIDER", facts.fabric.provider},
      {"FI_MR_CACHE_MONITOR", "disabled"},

      // Intel MPI. Its own name for the provider wins over libfabric's.
      {"I_MPI_FABRICS", "ofi"},
      {"I_MPI_OFI_PROVIDER", facts.fabric.provider},

      // MPICH 5.0.2 on UCX 1.22 loses early messages over TCP. But an MPICH refuses a netmod that it was built without,
      // so the journal sets this one when it sees the library.
      {journal::kNetmodVariable, "ofi", Strength::Silent},
      // MVAPICH 4.1 cannot start on its default, UCX, when that has only TCP.
      {"MVP_CH4_NETMOD", "ofi"},

      // UCX finds the ranks of its node by itself, whatever the node map says.
      {"UCX_TLS", "tcp,self"},
      // It would still open each adapter and driver, before it passes over their transports.
      {"UCX_MODULES", "^ib,rdmacm,knem,xpmem"},
      // rr runs one thread at a time, so a thread at UCX's spin lock would keep its holder from running.
      {"UCX_USE_MT_MUTEX", "y"},
      // Its memory hooks rewrite the code in libc that rr rewrites too.
      {"UCX_MEM_EVENTS", "no"},
      {"UCX_MEM_MMAP_HOOK_MODE", "none"},

      // Open MPI learns of its node from PMIx, so each component that would share memory is turned off by name.
      {"OMPI_MCA_pml", "ob1"},
      {"OMPI_MCA_btl", "tcp,self"},
      {"OMPI_MCA_coll", "^sm,han,hcoll,ucc"},
      {"OMPI_MCA_sharedfp", "^sm"},
      {"PMIX_MCA_gds", "hash"},
      // That component opens no file without a request that rr does not know. The plain one takes its place.
      {"OMPI_MCA_fs", "^lustre"},
      // While one thread sleeps in its event loop, another would spin with no system call.
      {"OMPI_MCA_mpi_yield_when_idle", "1"},
      // Without `sm` and `rdma`, UCX is left for one-sided calls, which Open MPI would use only on RDMA hardware.
      {"OMPI_MCA_osc", "^sm,rdma"},
      {"OMPI_MCA_opal_common_ucx_tls", "any"},
      {"OMPI_MCA_opal_common_ucx_devices", "any"},

      // hwloc would call the X server and load GPU drivers, whose memory rr cannot follow.
      {"HWLOC_COMPONENTS", "-gl,-opencl,-cuda,-nvml,-rsmi,-levelzero", Strength::Preferred},

      // rr shows the rank one core, which would halve or end its threading.
      {"OMP_NUM_THREADS", std::to_string(facts.cpus), Strength::Preferred},
      // A thread that spins keeps all others from running.
      {"OMP_WAIT_POLICY", "passive"},
      {"GOMP_SPINCOUNT", "0"},
      {"KMP_BLOCKTIME", "0"},
  };

  // Without a proxy to rewrite the node map, as under PMIx, MPICH has a switch of its own.
  if (!facts.has_pmi_proxy) profile.push_back({"MPIR_CVAR_NOLOCAL", "1"});

  for (const char* name : {"MPIR_CVAR_CH4_NETMOD", "MPIR_PARAM_CH4_NETMOD", "MPICH_CH4_NETMOD"}) {
    if (environment.get(name).value_or("ofi") != "ofi") profile.push_back({name, ""});
  }

  if (const auto devices = environment.get("UCX_NET_DEVICES"))
    profile.push_back({"UCX_NET_DEVICES", network_interfaces_among(*devices)});
  // With an interface that it does not have, libfabric offers no provider at all.
  const char* choice = facts.fabric.provider == "tcp" ? "FI_TCP_IFACE" : "FI_SOCKETS_IFACE";
  const std::vector<std::string>& offered = facts.fabric.interfaces;
  if (const auto own = environment.get(choice); own && !offered.empty() && std::ranges::count(offered, *own) == 0) {
    profile.push_back({choice, ""});
  }
  return profile;
}

}  // namespace

AppliedProfile apply_socket_profile(const ProfileFacts& facts, Environment& environment) {
  AppliedProfile applied;
  for (auto& [name, value, strength] : socket_profile(facts, environment)) {
    const std::optional<std::string> own = environment.get(name);
    if (own && (*own == value || strength == Strength::Preferred)) continue;
    if (own && own->starts_with('^') && value.starts_with('^')) {
      value = *own + ',' + value.substr(1);  // Both are lists of what not to use.
    } else if (own && strength == Strength::Required) {
      applied.overridden.push_back(
          fmt::format("{}={} (now {})", name, printable(*own), value.empty() ? "unset" : value));
    }
    value.empty() ? environment.unset(name) : environment.set(name, value);
    applied.settings[name] = value;
  }
  return applied;
}

}  // namespace mpirr::launcher
