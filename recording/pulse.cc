#include "recording/pulse.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/quantities.h"
#include "base/text.h"
#include "format/layout.h"

namespace mpirr::recording {
namespace {

constexpr std::chrono::seconds kBeatInterval{30};
// Leaves room for the caches of a network file system, and for clocks that differ.
constexpr std::chrono::seconds kLongestSilence{120};

constexpr size_t kBeatSize = 21;  // The phase, and the time in 20 places.
constexpr off_t kClosingSpace = 128 << 10;

}  // namespace

Pulse::Pulse(const fs::path& rank_directory) : path_(rank_directory / format::kPulseName), file_(create_file(path_)) {
  // Where the file system cannot reserve space, a full disk costs the end manifest, and the journal still replays.
  fallocate(file_.get(), 0, 0, kClosingSpace);
  thread_ = std::jthread([this](const std::stop_token& stop) {
    std::condition_variable_any never;
    std::unique_lock lock(mutex_);
    do beat();
    while (!never.wait_for(lock, stop, kBeatInterval, [&] { return stop.stop_requested(); }));
  });
}

Pulse::~Pulse() { unlink(path_.c_str()); }

void Pulse::begin_closing() {
  const std::lock_guard lock(mutex_);
  phase_ = Phase::Closing;
  if (ftruncate(file_.get(), kBeatSize) == 0) beat();
}

void Pulse::beat() {
  const std::string text = fmt::format("{}{:20}", static_cast<char>(phase_), wall_clock_ns());
  // NFS sends what has been written when a descriptor is closed.
  if (pwrite(file_.get(), text.data(), text.size(), 0) > 0) close(dup(file_.get()));
}

Phase read_pulse(const fs::path& rank_directory) {
  std::array<char, kBeatSize> buffer{};
  const Fd file(open((rank_directory / format::kPulseName).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file || pread(file.get(), buffer.data(), buffer.size(), 0) != kBeatSize) return Phase::Over;
  const auto time_ns = parse_integer<int64_t>(trim({&buffer[1], kBeatSize - 1})).value_or(0);
  const bool is_recent = time_ns > 0 && std::chrono::nanoseconds(std::abs(wall_clock_ns() - time_ns)) < kLongestSilence;
  return !is_recent ? Phase::Over : buffer[0] == static_cast<char>(Phase::Closing) ? Phase::Closing : Phase::Running;
}

}  // namespace mpirr::recording
