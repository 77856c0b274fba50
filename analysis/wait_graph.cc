#include "analysis/wait_graph.h"

#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/strong_components.hpp>

namespace mpirr::analysis {

WaitGraph::Node WaitGraph::add(Needs needs) {
  nodes_.push_back({needs});
  return static_cast<Node>(nodes_.size() - 1);
}

void WaitGraph::connect(Node waiting, Node needed) {
  nodes_[waiting].needed.push_back(needed);
  nodes_[needed].waiting.push_back(waiting);
}

void WaitGraph::solve() {
  std::vector<size_t> missing(nodes_.size());
  std::vector<Node> freed;
  for (Node node = 0; node < nodes_.size(); ++node) {
    missing[node] = nodes_[node].needs == Needs::kAll ? nodes_[node].needed.size() : 1;
    if (missing[node] == 0) freed.push_back(node);
  }
  while (!freed.empty()) {
    Entry& entry = nodes_[freed.back()];
    freed.pop_back();
    entry.stuck = false;
    for (const Node waiting : entry.waiting) {
      if (missing[waiting] > 0 && --missing[waiting] == 0) freed.push_back(waiting);
    }
  }
}

// Neither this nor Boost's search recurses, and a chain of waits may be as long as the job is large.
std::set<WaitGraph::Node> WaitGraph::reached_from(std::vector<Node> from, bool only_stuck) const {
  std::set<Node> reached;
  while (!from.empty()) {
    const Node node = from.back();
    from.pop_back();
    if ((only_stuck && !is_stuck(node)) || !reached.insert(node).second) continue;
    from.insert(from.end(), needed_by(node).begin(), needed_by(node).end());
  }
  return reached;
}

std::vector<std::vector<WaitGraph::Node>> WaitGraph::roots(const std::vector<Node>& from) const {
  const std::set<Node> stuck = reached_from(from, /*only_stuck=*/true);
  boost::adjacency_list<> graph(nodes_.size());
  for (const Node node : stuck) {
    for (const Node needed : needed_by(node)) boost::add_edge(node, needed, graph);
  }
  std::vector<size_t> component_of(nodes_.size());
  std::vector<std::vector<Node>> components(boost::strong_components(graph, component_of.data()));
  for (const Node node : stuck) components[component_of[node]].push_back(node);

  const auto has_way_out = [&](Node node) {
    const auto is_outside = [&](Node needed) { return component_of[needed] != component_of[node]; };
    return nodes_[node].needs == Needs::kAny && std::ranges::any_of(needed_by(node), is_outside);
  };
  std::erase_if(components, [&](const std::vector<Node>& component) {
    if (component.size() == 1) return !needed_by(component[0]).empty();  // Unless it is a dead end.
    return component.empty() || std::ranges::any_of(component, has_way_out);
  });
  return components;
}

}  // namespace mpirr::analysis
