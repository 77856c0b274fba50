// The tool of --under.
#pragma once

#include <string>
#include <vector>

namespace mpirr::replay {

// Split as a shell would, but without running commands. The first word becomes the tool's path.
std::vector<std::string> parse_tool(const std::string& text);

// valgrind shares the rank's process, so it must be confined with it. Other tools write from processes of their own.
bool is_valgrind(const std::vector<std::string>& tool);

// The files that valgrind will write, which this creates, or their directories where the names are not known yet.
std::vector<std::string> prepare_valgrind_outputs(const std::vector<std::string>& tool);

}  // namespace mpirr::replay
