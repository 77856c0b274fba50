#include "launcher/fabric.h"

#include <net/if.h>

#include <algorithm>

#include "base/error.h"
#include "base/installation.h"
#include "base/node_cache.h"
#include "base/process.h"
#include "base/text.h"

namespace mpirr::launcher {
namespace {

std::string interface_names() {
  std::string names;
  struct if_nameindex* all = if_nameindex();
  for (const auto* one = all; one != nullptr && one->if_name != nullptr; ++one) (names += ' ') += one->if_name;
  if (all != nullptr) if_freenameindex(all);
  return names;
}

}  // namespace

std::optional<Fabric> ask_fabric(const fs::path& library, Environment environment) {
  // The others would probe their hardware, which takes seconds.
  environment.set("FI_PROVIDER", "tcp,sockets");
  for (const char* name : {"FI_TCP_IFACE", "FI_SOCKETS_IFACE", "LD_PRELOAD"}) environment.unset(name);
  const std::string key =
      fmt::format("{} {} {}{}", file_identity(library), environment.get("LD_LIBRARY_PATH").value_or(""),
                  environment.get("FI_PROVIDER_PATH").value_or(""), interface_names());
  const std::string offers = remember_on_node("fabrics", key, [&] {
    const Launch list{.arguments = {installed_part("mpirr-list-fabrics"), library}, .environment = environment};
    const Captured listed = run_captured(list, std::chrono::minutes(1));
    return listed.succeeded() ? "loaded\n" + listed.output : "";
  });
  if (offers.empty()) return std::nullopt;

  for (const std::string provider : {"tcp", "sockets"}) {
    Fabric fabric{provider};
    for (const std::string_view line : split(offers, '\n')) {
      const auto words = split(line, ' ');
      if (words.size() != 2 || words[0] != provider || std::ranges::count(fabric.interfaces, words[1]) > 0) continue;
      fabric.interfaces.emplace_back(words[1]);
    }
    if (!fabric.interfaces.empty()) return fabric;
  }
  return Fabric{};
}

Fabric choose_fabric(const LinkedLibraries& libraries, const Environment& environment) {
  std::optional<fs::path> library = libraries.find(kFabricLibraryName);
  // Intel MPI opens it by name.
  if (!library && environment.has("I_MPI_ROOT")) library = kFabricLibraryName;
  return library ? ask_fabric(*library, environment).value_or(Fabric{}) : Fabric{};
}

}  // namespace mpirr::launcher
