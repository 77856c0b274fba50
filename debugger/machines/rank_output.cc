#include "debugger/machines/rank_output.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>

#include "base/terminal.h"

namespace mpirr::debugger {

RankOutput::RankOutput(Console& console, bool terminal)
    : console_(console),
      no_input_(open("/dev/null", O_RDONLY | O_CLOEXEC)),
      channels_{make_output_channel(terminal), make_pipe()} {
  for (const Channel& channel : channels_) fcntl(channel.read_end.get(), F_SETFL, O_NONBLOCK);
}

void RankOutput::attach(Launch& launch) const {
  launch.redirects.insert(launch.redirects.end(), {{no_input_.get(), STDIN_FILENO},
                                                   {channels_[0].write_end.get(), STDOUT_FILENO},
                                                   {channels_[1].write_end.get(), STDERR_FILENO}});
  launch.own_process_group = true;
  launch.before_exec = [earlier = std::move(launch.before_exec)] {
    const sigset_t none = signal_set({});
    sigprocmask(SIG_SETMASK, &none, nullptr);
    if (earlier) earlier();
  };
}

bool RankOutput::forward(size_t index) {
  constexpr size_t kKeptErrors = 4096;
  std::array<char, 4096> buffer;
  const std::string_view bytes = read_some(channels_[index].read_end.get(), buffer);
  if (bytes.empty()) return false;
  if (index == 1) {
    recent_errors_ += bytes;
    recent_errors_.erase(0, recent_errors_.size() - std::min(recent_errors_.size(), kKeptErrors));
  }
  console_.output(STDOUT_FILENO + static_cast<int>(index), bytes);
  return true;
}

bool RankOutput::wait(int fd) {
  constexpr int kPatienceMs = 10;
  std::array<pollfd, 3> polled{
      {{channels_[0].read_end.get(), POLLIN}, {channels_[1].read_end.get(), POLLIN}, {fd, POLLIN}}};
  if (poll(polled.data(), polled.size(), kPatienceMs) <= 0) return false;
  for (size_t index = 0; index < channels_.size(); ++index) {
    if (polled[index].revents != 0) forward(index);
  }
  return polled[2].revents != 0;
}

void RankOutput::drain() {
  for (size_t index = 0; index < channels_.size(); ++index) {
    while (forward(index)) continue;
  }
}

}  // namespace mpirr::debugger
