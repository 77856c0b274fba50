// What gdb has done to a stopped rank, as its packets show. To call a function it saves siginfo, sets the registers,
// resumes the rank, and then restores both. Any other write is the user's own, as by `set variable`.
#pragma once

#include <string_view>

namespace mpirr::debugger {

class GdbWrites {
 public:
  enum class Effect { kNone, kOnlyCalls, kByHand };

  // Returns whether the packet has changed the rank.
  bool note(std::string_view packet, bool was_accepted) {
    if (packet.starts_with("qXfer:siginfo:read::0,") && saved_siginfos_++ == 0) wrote_registers_ = false;
    if (packet.starts_with("qXfer:siginfo:write::0:")) {  // rr answers it with an error, and acts on it all the same.
      --saved_siginfos_;
      has_called_ = true;
      wrote_since_call_ = false;  // gdb copies a string argument between its call of malloc and the user's.
    }
    if (packet.starts_with('q') || !was_accepted) return false;
    if (!packet.starts_with('M')) {
      wrote_registers_ = true;
    } else if (saved_siginfos_ == 0) {
      (has_called_ ? wrote_since_call_ : wrote_before_call_) = true;
    }
    return wrote_ = true;
  }

  // How often siginfo has been saved and not restored.
  int saved_siginfos() const { return saved_siginfos_; }
  bool is_in_call() const { return saved_siginfos_ > 0 && wrote_registers_; }

  Effect effect() const {
    if (!wrote_) return Effect::kNone;
    return has_called_ && !wrote_before_call_ && !wrote_since_call_ ? Effect::kOnlyCalls : Effect::kByHand;
  }

 private:
  int saved_siginfos_ = 0;
  bool wrote_ = false, wrote_registers_ = false;
  bool has_called_ = false, wrote_before_call_ = false, wrote_since_call_ = false;
};

}  // namespace mpirr::debugger
