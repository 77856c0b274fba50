#include "pmi_proxy/vocabulary.h"

#include <fmt/core.h>

#include "base/text.h"

namespace mpirr::pmi {

std::optional<std::string> key_to_get(const Message& request) {
  const std::string& command = request.command();
  return command == "get" || command == "kvs-get" || command == "info-getjobattr" ? request.get("key") : std::nullopt;
}

std::optional<std::string> key_to_put(const Message& request) {
  return request.command() == "put" || request.command() == "kvs-put" ? request.get("key") : std::nullopt;
}

Message answer_get(const Message& request, const std::optional<std::string>& value) {
  if (request.wire() == Wire::Pmi1) {
    return {Wire::Pmi1,
            {{"cmd", "get_result"},
             {"rc", value ? "0" : "-1"},
             {"msg", value ? "success" : "key_not_found"},
             {"value", value.value_or("unknown")}}};
  }
  const Message reply(Wire::Pmi2,
                      {{"cmd", request.command() + "-response"}, {"rc", "0"}, {"found", value ? "TRUE" : "FALSE"}});
  return addressed_to(request, value ? reply.with("value", *value) : reply);
}

Message addressed_to(const Message& request, const Message& reply) {
  const std::optional<std::string> thread = request.get("thrid");
  return thread ? reply.with("thrid", *thread) : reply;
}

std::optional<int> abort_code(const Message& request) {
  if (request.command() != "abort") return std::nullopt;
  // PMI-2's abort has no status.
  return parse_integer<int>(request.get("exitcode").value_or("")).value_or(1);
}

std::string isolated_node_map(int size) { return fmt::format("(vector,(0,{},1))", size); }

}  // namespace mpirr::pmi
