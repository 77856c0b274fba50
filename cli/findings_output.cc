#include "cli/findings_output.h"

#include "base/text.h"
#include "replay/prospects.h"

namespace mpirr::cli {

Json finding_json(const analysis::Finding& finding) {
  return {{"kind", finding.kind},
          {"severity", finding.is_error() ? "error" : "note"},
          {"ranks", finding.ranks},
          {"rank", finding.rank},
          {"call", finding.call != 0 ? Json(finding.call) : Json()},
          {"location", location_json(finding.location)},
          {"callers", callers_json(finding.location)},
          {"text", finding.text},
          {"count", finding.count},
          {"command", text_or_null(finding.command)}};
}

Json findings_json(const std::vector<analysis::Finding>& findings) {
  Json array = Json::array();
  for (const analysis::Finding& finding : findings) array.push_back(finding_json(finding));
  return array;
}

void fit_commands(const recording::Recording& recording, std::span<analysis::Finding> findings) {
  const std::string name = shell_quote(recording.path().string());
  std::map<int, replay::WayToEnd> ways;
  for (analysis::Finding& finding : findings) {
    const auto [known, is_new] = ways.try_emplace(finding.rank);
    if (is_new) known->second = replay::way_to_end(recording.rank(finding.rank));
    const replay::WayToEnd& way = known->second;
    if (way.rerun) {
      const std::string place = finding.command.substr(("mpirr debug " + name).size());
      finding.command = fmt::format("{}; mpirr debug {}{}", way.rerun->command, way.rerun->result, place);
    } else if (way.obstacle) {
      finding.command = fmt::format("mpirr log {} -r {}", name, finding.rank);
      if (finding.call != 0) finding.command += fmt::format(" --call {} --callers", finding.call);
    } else {
      finding.command += way.flags;
    }
  }
}

}  // namespace mpirr::cli
