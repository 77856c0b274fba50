#pragma once

// Finds the wildcard receives, and the calls of MPI_Waitany and its kin, that could have gone otherwise.
//
// A choice is a race if a message that fits it came later, from another rank, and was not sent because of it. Vector
// clocks tell that. Beyond 64 ranks that choose, several share an entry, which may hide a race and never invents one.

#include <deque>

#include "analysis/findings.h"
#include "analysis/happens_before.h"

namespace mpirr::analysis {

struct Race {
  CallPlace choice;
  CallPlace winner;  // The send that it took.
  CallPlace rival;   // The one that it could have taken. Of a wait, the later call that completed the other request.
  bool is_of_wait = false;
  bool crosses = false;      // Two exchanges of the program have got each other's messages.
  bool has_threads = false;  // In the rank that chose.
};

class Races : public Observer {
 public:
  Races(const History& history, Findings& findings);

  void sent(const Delivery& delivery) override;
  void send_completed(const Delivery& delivery, const Step& done) override;
  void received(const Delivery& delivery, const Step& done) override;
  void joined(const Meeting& meeting, const Step& join) override;
  void left(const Meeting& meeting, const Step& join, const Step& done) override;
  void never_received(const Delivery& delivery, const Step* wildcard) override;

  // For each pair of sites that race, the last time; and the first, the second, the fourth and so on.
  [[nodiscard]] std::vector<Race> samples() const;

 private:
  // For each rank that chooses: one more than the index of its last choice that is known to have been made.
  using Clock = std::vector<uint64_t>;
  // Receives in a row that are alike.
  struct Choice {
    Step last;
    CallPlace send;  // That the last took.
    uint64_t first_index;
    uint64_t first_call;
    uint64_t count;
  };
  struct Chooser {
    Clock clock;
    size_t entry = 0;
    std::deque<Choice> choices;  // The latest that have no rival yet.
    std::optional<Step> last_wait;
    int last_peer = 0;
    CallPlace last_send;
  };

  void find_rivalled(const Step& send, const Clock& known, const Step* receive);
  void report(const Choice& choice, bool is_whole, const Step& rival, const Step* receive);
  void sample(const Race& race);
  void note_wait(const Step& begun, const Step& done, const Clock* known, const CallPlace& send);

  const History* history_;
  Findings* findings_;
  std::vector<Chooser> ranks_;
  BySlot<Clock> messages_;
  BySlot<Clock> meetings_;
  std::map<std::pair<SiteId, SiteId>, std::pair<uint64_t, Race>> counts_;  // With the latest.
  std::vector<Race> samples_;
};

}  // namespace mpirr::analysis
