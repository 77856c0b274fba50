// How far a long step has come, on one line that is erased at its end. Only a terminal on standard error gets it.
#pragma once

#include <cstdint>
#include <string>

namespace mpirr {

class Progress {
 public:
  // `doing` is like "packing". Nothing else should be printed while it shows.
  Progress(std::string doing, uint64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase(); }

  void advance(uint64_t amount);
  // Makes room for other output, until the next advance().
  void erase();

 private:
  std::string doing_;
  double total_;
  double done_ = 0;
  bool is_watched_;
  int shown_percent_ = -1;
};

}  // namespace mpirr
