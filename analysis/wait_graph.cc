#include "analysis/wait_graph.h"

#include <algorithm>
#include <utility>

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

// Without recursion, since a chain of waits may be as long as the job is large.
std::vector<WaitGraph::Node> WaitGraph::stuck_in_postorder(const std::vector<Node>& from) const {
  std::vector<Node> order;
  std::vector<bool> seen(nodes_.size());
  std::vector<std::pair<Node, size_t>> path;
  const auto visit = [&](Node node) {
    if (seen[node] || !is_stuck(node)) return;
    seen[node] = true;
    path.emplace_back(node, 0);
  };
  for (const Node start : from) {
    for (visit(start); !path.empty();) {
      auto& [node, next] = path.back();
      if (next < nodes_[node].needed.size()) {
        visit(nodes_[node].needed[next++]);
      } else {
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

// The strongly connected components, by Kosaraju's method.
std::vector<std::vector<WaitGraph::Node>> WaitGraph::roots(const std::vector<Node>& from) const {
  constexpr Node kUnreached = UINT32_MAX;
  constexpr Node kUnassigned = UINT32_MAX - 1;
  std::vector<Node> order = stuck_in_postorder(from);
  std::ranges::reverse(order);
  std::vector<Node> leaders(nodes_.size(), kUnreached);
  for (const Node node : order) leaders[node] = kUnassigned;

  std::vector<std::vector<Node>> found;
  for (const Node leader : order) {
    if (leaders[leader] != kUnassigned) continue;
    std::vector<Node> component = {leader};
    leaders[leader] = leader;
    for (size_t i = 0; i < component.size(); ++i) {
      for (const Node waiting : nodes_[component[i]].waiting) {
        if (leaders[waiting] != kUnassigned) continue;
        leaders[waiting] = leader;
        component.push_back(waiting);
      }
    }
    const auto is_outside = [&](Node node) { return leaders[node] != leader; };
    const auto has_way_out = [&](Node node) {
      return nodes_[node].needs == Needs::kAny && std::ranges::any_of(nodes_[node].needed, is_outside);
    };
    const bool is_dead_end = nodes_[leader].needed.empty();
    if (is_dead_end || (component.size() > 1 && std::ranges::none_of(component, has_way_out))) {
      found.push_back(std::move(component));
    }
  }
  return found;
}

}  // namespace mpirr::analysis
