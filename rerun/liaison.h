// Keeps one keeper's note on the board and its order up to date, on a thread of its own, so that a keeper that is busy
// is not taken for lost. In rank 0 it also runs the chair.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "launcher/placement.h"
#include "rerun/board.h"
#include "rerun/chair.h"

namespace mpirr::rerun {

class Liaison {
 public:
  Liaison(const Board& board, const RerunRequest& request, const launcher::Placement& placement);
  ~Liaison();

  void post(const std::function<void(Note&)>& change);
  [[nodiscard]] Order order() const;
  // Nothing if the time is over first.
  std::optional<Order> await(Order::Stage stage, std::chrono::milliseconds limit);
  // If so, the last order is one that it has made up, to leave with a failure.
  [[nodiscard]] bool has_lost_chair() const;

  // Only in rank 0.
  void tell_chair(const std::function<void(Chair&)>& tell);

  // After the order to leave. Returns when the board has been removed.
  void leave();

 private:
  void run();
  void hold_meeting(std::unique_lock<std::mutex>& lock);
  void listen(std::unique_lock<std::mutex>& lock);

  const Board& board_;
  launcher::Placement placement_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Note note_;
  Order order_;
  std::optional<Chair> chair_;
  Clock::time_point heard_ = Clock::now();
  Clock::time_point written_;  // Our note, or in rank 0 the order.
  Note written_note_;
  bool is_urgent_ = false;
  bool has_lost_chair_ = false;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace mpirr::rerun
