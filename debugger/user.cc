#include "debugger/user.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/error.h"

namespace mpirr::debugger {

using namespace std::chrono_literals;

User::User(bool talks_through_gdb) : talks_through_gdb_(talks_through_gdb) {
  sigset_t signals = signal_set({SIGINT, SIGTERM, SIGHUP});
  endings_ = Fd(signalfd(-1, &signals, SFD_CLOEXEC));
  for (const int number : {SIGCHLD, SIGPIPE}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
}

User::Waiting::Waiting(User& user, PacketStream* gdb, For what) : user_(user) {
  user.gdb_ = gdb;
  user.waits_for_ = what;
  user.waiting_since_ = Clock::now();
  user.next_progress_ = user.waiting_since_ + 2s;
}

User::Waiting::~Waiting() {
  user_.gdb_ = nullptr;
  user_.waits_for_.reset();
  user_.is_interrupted_ = false;
}

void User::output(int stream, std::string_view bytes) {
  if (waits_for_ != Waiting::For::Program) return;
  if (talks_through_gdb_ && gdb_ != nullptr) return print_in_gdb(*gdb_, bytes);
  write_all(stream, bytes);
}

bool User::is_interrupted() {
  const Clock::time_point now = Clock::now();
  if (now < next_look_) return is_interrupted_;
  next_look_ = now + 5ms;
  if (gdb_ != nullptr && gdb_->take_interrupt()) is_interrupted_ = true;
  if (wait_readable(endings_.get(), 0ms) || (gdb_ != nullptr && gdb_->is_closed())) throw UserLeft();
  if (waits_for_ == Waiting::For::Search && now >= next_progress_) {
    next_progress_ = now + std::clamp<Clock::duration>(now - waiting_since_, 2s, 30s);
    const std::string text =
        fmt::format("replaying to get there, {} s so far; Ctrl-C gives up", (now - waiting_since_) / 1s);
    talks_through_gdb_ ? tell(text) : say_line(text);
  }
  return is_interrupted_;
}

void User::tell(std::string_view text) {
  gdb_ != nullptr ? print_in_gdb(*gdb_, fmt::format("mpirr: {}\n", text)) : say_line(text);
}

void User::wait_for(int fd) const {
  std::array<pollfd, 2> polled{{{fd, POLLIN}, {endings_.get(), POLLIN}}};
  TEMP_FAILURE_RETRY(poll(polled.data(), polled.size(), -1));
  if (polled[1].revents != 0) throw UserLeft();
}

void print_in_gdb(PacketStream& gdb, std::string_view text) {
  constexpr size_t kPiece = 1024;
  for (size_t at = 0; at < text.size(); at += kPiece) gdb.send("O" + to_hex(text.substr(at, kPiece)));
}

}  // namespace mpirr::debugger
