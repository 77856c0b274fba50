#pragma once

// Goes through the events of all ranks in an order in which they could have happened, and matches them on the way.
//
// The order is that of the strictest library which MPI allows: one that buffers no standard send, and lets no rank out
// of a collective before all have joined. Where the ranks would then stand still, observers are told, and one of them
// is let go on, as the real library did. Memory grows with what is under way at one time.

#include <span>

#include "analysis/history.h"

namespace mpirr::analysis {

// An event, and whose it is.
struct Step : Event {
  int rank = 0;
  int rank_index = 0;  // In History::ranks.
  uint64_t index = 0;  // Among the rank's events.
};

// Small numbers that are used again, for what an observer keeps with a message or a collective.
using Slot = uint32_t;

struct Delivery {
  Slot slot = 0;
  std::optional<Step> send;
  std::optional<Step> receive;
  bool is_certain = true;  // If not, it may be a neighbour in its channel that was received.
};

struct Meeting {
  Slot slot = 0;
  uint64_t position = 0;  // Among the collectives of its context.
  size_t joined = 0;
  size_t expected = 0;  // Those that ever join it.
};

class Observer {
 public:
  virtual ~Observer() = default;
  // False ends the walk.
  virtual bool reached(const Step& /*step*/) { return true; }
  virtual void sent(const Delivery& /*delivery*/) {}
  virtual void matched(const Delivery& /*delivery*/) {}
  // `done` may be the step that began it.
  virtual void send_completed(const Delivery& /*delivery*/, const Step& /*done*/) {}
  virtual void received(const Delivery& /*delivery*/, const Step& /*done*/) {}
  virtual void joined(const Meeting& /*meeting*/, const Step& /*join*/) {}
  virtual void left(const Meeting& /*meeting*/, const Step& /*join*/, const Step& /*done*/) {}
  // Each waits for the next, and could not have gone on in any other way. These are the steps that began what they
  // need.
  virtual void would_deadlock(std::span<const Step> /*cycle*/) {}
  // At the end. `wildcard` is an unfinished receive that may have taken it, or null.
  virtual void never_received(const Delivery& /*delivery*/, const Step* /*wildcard*/) {}
};

void walk(const History& history, std::initializer_list<Observer*> observers);

// An element for each slot.
template <typename Value>
class BySlot {
 public:
  Value& operator[](Slot slot) {
    if (slot >= values_.size()) values_.resize(slot + 1);
    return values_[slot];
  }

 private:
  std::vector<Value> values_;
};

}  // namespace mpirr::analysis
