#include "journal/inputs/peers.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/fd.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"
#include "journal/core/input.h"
#include "journal/core/stop.h"
#include "journal/inputs/scratch_view.h"

namespace mpirr::journal {
namespace {

constexpr std::chrono::seconds kBriefWait(5);
constexpr int kMostFruitlessBriefWaits = 8;

bool look_at_double(const std::string& path, struct stat& status) {
  return lstat(view::double_of(path).c_str(), &status) == 0;
}

// NFS trusts what it has seen of a file, or of its absence, until the file or its directory is opened.
void forget_cached_state(const std::string& path) {
  for (const std::string& each : {path.substr(0, path.rfind('/') + 1), path}) {
    const Fd opened(open(view::double_of(each).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  }
}

}  // namespace

bool await_peers(const std::string& path, Patience patience, const std::function<bool()>& has_come) {
  using namespace std::chrono;
  static constinit std::atomic<int> fruitless;
  if (has_come()) return true;
  const bool is_brief = patience == Patience::kBrief;
  const std::string topic = "awaited " + path;
  if (is_brief && (fruitless >= kMostFruitlessBriefWaits || is_known(topic))) return false;
  const milliseconds longest(runtime.replay->settings.patience_ms / 2);
  const auto limit = steady_clock::now() + (is_brief ? std::min<milliseconds>(kBriefWait, longest) : longest);
  for (microseconds pause = 100us; steady_clock::now() < limit; pause = std::min<microseconds>(2 * pause, 50ms)) {
    std::this_thread::sleep_for(pause);
    forget_cached_state(path);
    if (has_come()) return true;
  }
  if (is_brief && is_news(topic)) ++fruitless;
  return false;
}

bool await_size(const std::string& path, uint64_t size, Patience patience) {
  if (runtime.replay->settings.is_rebuilt) size = 0;
  return await_peers(path, patience, [&] {
    struct stat status {};
    return look_at_double(path, status) && std::cmp_greater_equal(status.st_size, size);
  });
}

void follow_presence(int directory, const char* path, bool is_there) {
  if (input_mode() != Mode::kReplay || !reruns()) return;
  static constinit std::array<std::atomic<uint64_t>, 256> answers;
  const uint64_t name = format::checksum(format::text_bytes(path), 0) >> 1;
  const uint64_t answer = name << 1 | (is_there ? 1 : 0);
  if (answers[name % answers.size()].exchange(answer) != (answer ^ 1)) return;
  const Unnoticed unnoticed;
  const std::string whole_path = absolute_path(directory, path);
  await_peers(whole_path, Patience::kBrief, [&] {
    struct stat status {};
    return look_at_double(whole_path, status) == is_there;
  });
}

void follow_opening(int directory, const char* path, int flags, int error) {
  const bool must_be_new = (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
  if (must_be_new ? error == 0 || error == EEXIST : (flags & O_CREAT) == 0 && (error == 0 || error == ENOENT)) {
    follow_presence(directory, path, must_be_new == (error != 0));
  }
}

}  // namespace mpirr::journal
