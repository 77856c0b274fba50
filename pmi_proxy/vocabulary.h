// The few PMI messages whose meaning the proxy needs, in both versions of the protocol.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pmi_proxy/codec.h"

namespace mpirr::pmi {

// Which ranks share a node.
inline constexpr std::string_view kNodeMapKey = "PMI_process_mapping";
// From MPICH 4.1: a file with the node's topology, which Hydra removes when the job ends.
inline constexpr std::string_view kTopologyFileKey = "PMI_hwloc_xmlfile";

// The key that `request` asks for or stores, if it is such a request.
std::optional<std::string> key_to_get(const Message& request);
std::optional<std::string> key_to_put(const Message& request);

// The reply to a get: the value, or a miss.
Message answer_get(const Message& request, const std::optional<std::string>& value);

// A threaded PMI-2 client takes the reply's `thrid` for a pointer, so it must be that of the request.
Message addressed_to(const Message& request, const Message& reply);

// The status that `request` asks the job to end with, if it is an abort.
std::optional<int> abort_code(const Message& request);

// A node map with each of the ranks on a node of its own.
std::string isolated_node_map(int size);

}  // namespace mpirr::pmi
