// What stands between a rank and its launcher, as a state machine free of I/O: bytes in, messages out.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mpirr::pmi {

// Each message takes one write, since Slurm reads one as one command.
struct Outgoing {
  std::vector<std::string> to_rank;
  std::vector<std::string> to_launcher;
  bool is_last = false;  // The machine's owner has to act.
};

class Machine {
 public:
  virtual ~Machine() = default;
  virtual Outgoing from_rank(std::string_view bytes) = 0;
  virtual Outgoing from_launcher(std::string_view bytes) = 0;
};

}  // namespace mpirr::pmi
