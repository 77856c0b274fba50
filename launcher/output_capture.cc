#include "launcher/output_capture.h"

#include <poll.h>
#include <unistd.h>

#include <array>

#include "base/terminal.h"

namespace mpirr::launcher {

OutputCapture::OutputCapture(const fs::path& file, uint64_t size_limit, bool outlives_reader, bool terminal,
                             Escort* escort)
    : file_(file.empty() ? Fd() : create_file(file)),
      disk_(file_.get()),
      room_(size_limit),
      outlives_reader_(outlives_reader),
      escort_(escort),
      channel_(make_output_channel(terminal)) {}

void OutputCapture::start() {
  channel_.write_end.close();
  thread_ = std::thread([this] { copy(); });
}

bool OutputCapture::finish() {
  stop_.write_end.close();
  if (thread_.joinable()) thread_.join();
  return static_cast<bool>(file_);
}

void OutputCapture::copy() {
  std::array<pollfd, 2> watched{{{channel_.read_end.get(), POLLIN}, {stop_.read_end.get(), POLLIN}}};
  std::array<char, 65536> buffer{};
  while (TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), -1)) > 0 && watched[0].revents != 0) {
    std::string_view bytes = read_some(channel_.read_end.get(), buffer);
    if (bytes.empty()) break;
    if (escort_ != nullptr) bytes = escort_->pass_output(bytes);
    if (file_ && !disk_.take(file_.get(), bytes.size())) file_.close();
    if (file_ && (!write_all(file_.get(), bytes.substr(0, room_)) || bytes.size() > room_)) file_.close();
    room_ -= std::min<uint64_t>(room_, bytes.size());
    if (!write_all(STDOUT_FILENO, bytes) && !outlives_reader_) break;
  }
  channel_.read_end.close();
}

}  // namespace mpirr::launcher
