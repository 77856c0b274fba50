// The decisions that concern a whole rerun, made from its ranks' notes. It does no I/O, and reads no clock.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "rerun/board.h"
#include "rerun/request.h"

namespace mpirr::rerun {

class Chair {
 public:
  using Speaker = std::function<void(const std::string&)>;

  Chair(const RerunRequest& request, int size, Speaker speak, Clock::time_point now);

  void hear(int rank, const Note& note, Clock::time_point now);
  const Order& decide(Clock::time_point now);

  // What rank 0's keeper does besides: it has checked the recording, and later has cleared up.
  void admit(const fs::path& recording);
  void dismiss();

  // Whether no keeper needs the board any more.
  [[nodiscard]] bool is_over() const;

 private:
  [[nodiscard]] bool have_all_reached(Note::Stage stage) const;
  [[nodiscard]] bool must_halt(Clock::time_point now);
  void start();
  void watch(Clock::time_point now);
  void watch_standstill(Clock::time_point now);
  void conclude(Clock::time_point now);

  const RerunRequest& request_;
  Speaker speak_;
  std::vector<Note> notes_;
  std::vector<Clock::time_point> heard_;
  std::vector<bool> is_lost_;
  Order order_;
  Clock::time_point moved_;  // When a rank last got on, or an order was given.
  std::string trouble_;      // Of the job as a whole. It ends the rerun.
  bool has_spoken_ = false;
  bool has_told_of_hold_ = false;
};

}  // namespace mpirr::rerun
