#pragma once

// Follows NaN and infinity from the rank that first sent one to the ranks that got it.

#include <array>

#include "analysis/findings.h"
#include "analysis/happens_before.h"

namespace mpirr::analysis {

class NonFiniteTrail : public Observer {
 public:
  explicit NonFiniteTrail(const History& history);

  bool reached(const Step& step) override;
  void received(const Delivery& delivery, const Step& done) override;
  void joined(const Meeting& meeting, const Step& join) override;
  void left(const Meeting& meeting, const Step& join, const Step& done) override;

  // Of a NaN if any was sent, and preferably of the one that came to this rank.
  [[nodiscard]] std::optional<Finding> lead(int rank, Findings& findings) const;

 private:
  struct Trail {
    struct Stop {
      int from = -1;               // The index of the rank that it first got one from, or
      std::optional<Step> origin;  // where it sent one of its own.
    };
    uint8_t bit;
    std::vector<Stop> ranks;
    int first_origin = -1;
    BySlot<int> givers;

    void pass(int from, int to) {
      if (ranks[to].from < 0 && !ranks[to].origin) ranks[to].from = from;
    }
  };

  const History* history_;
  std::array<Trail, 2> trails_;
};

}  // namespace mpirr::analysis
