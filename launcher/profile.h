// The settings under which a rank talks to its peers through sockets alone, and runs well under rr.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/environment.h"
#include "launcher/fabric.h"

namespace mpirr::launcher {

// What the settings depend on, besides the environment.
struct ProfileFacts {
  bool has_pmi_proxy = false;
  Fabric fabric;
  int cpus = 1;  // That the rank could use without rr.
};

struct AppliedProfile {
  std::map<std::string, std::string> settings;
  std::vector<std::string> overridden;  // Such as "FI_PROVIDER=verbs (now tcp)", for each of the user's own.
};

AppliedProfile apply_socket_profile(const ProfileFacts& facts, Environment& environment);

}  // namespace mpirr::launcher
