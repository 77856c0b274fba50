// A graph of who waits for whom. A node goes on when all of the nodes that it needs do, or when any one of them does;
// so an "all" node that needs nothing is free, and an "any" node that needs nothing is a dead end.
// Ranks that wait for the same set share one node for it, which keeps the graph, and all work on it, linear in size.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

namespace mpirr::analysis {

class WaitGraph {
 public:
  using Node = uint32_t;
  enum class Needs : uint8_t { kAll, kAny };

  Node add(Needs needs);
  void connect(Node waiting, Node needed);
  [[nodiscard]] const std::vector<Node>& needed_by(Node node) const { return nodes_[node].needed; }

  // Call it once the graph is complete, and before the functions below.
  void solve();

  [[nodiscard]] bool is_stuck(Node node) const { return nodes_[node].stuck; }

  // The nodes in `from`, and all that they need, directly or not.
  [[nodiscard]] std::set<Node> reached_from(std::vector<Node> from, bool only_stuck) const;

  // Why the nodes in `from`, which are stuck, can never go on: the dead ends, and the sets of nodes that would wait
  // for each other even if all else went on.
  [[nodiscard]] std::vector<std::vector<Node>> roots(const std::vector<Node>& from) const;

 private:
  struct Entry {
    Needs needs;
    std::vector<Node> needed;
    std::vector<Node> waiting;
    bool stuck = true;
  };

  std::vector<Entry> nodes_;
};

}  // namespace mpirr::analysis
