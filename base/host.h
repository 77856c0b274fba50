// What the kernel says of this host.
#pragma once

#include <string>
#include <vector>

namespace mpirr {

std::string host_name();
std::string kernel_release();
std::string cpu_model();

// The CPUs that this process may run on.
std::vector<int> allowed_cpus();

}  // namespace mpirr
