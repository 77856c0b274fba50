#include "journal/inputs/read_back.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/fd.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"
#include "journal/core/recorder.h"
#include "journal/core/stop.h"
#include "journal/inputs/descriptors.h"
#include "journal/inputs/peers.h"
#include "journal/inputs/stand_ins.h"

namespace mpirr::journal {
namespace {

constexpr ssize_t kLongestReadAlwaysKept = 256;

bool is_digest(const InputAnswer& answer) {
  return answer.result > kLongestReadAlwaysKept && answer.data.size() == sizeof(uint64_t);
}

// Looks for the bytes that a digest stands for.
class ReadSearch {
 public:
  ReadSearch(const InputAnswer& answer, int descriptor, off_t offset)
      : descriptor_(descriptor), offset_(offset), size_(static_cast<size_t>(answer.result)) {
    answer.deliver(std::as_writable_bytes(std::span(&digest_, 1)));
  }

  std::string run() {
    if (look_at(descriptor_)) return std::move(best_);
    const std::string path = path_of_descriptor(descriptor_);
    const bool is_rebuilt = runtime.replay->settings.is_rebuilt;
    const auto look_in_view = [&] { return look_at(descriptor_) || look_at(view::double_of(path)); };
    // The first run may have left them behind, or somebody outside the job.
    if (look_at(view::double_of(path)) || (!(is_rebuilt && view::has_double(path)) && look_at(path, false)))
      return std::move(best_);
    if (!reruns()) stop_at_changed_file(path);
    await_peers(path, is_rebuilt ? Patience::kBrief : Patience::kLong, [&] { return look_in_view() || is_whole(); });
    if (is_rebuilt) return std::move(best_);
    if (!is_whole()) stop_at_changed_file(path);
    if (!await_peers(path, Patience::kBrief, look_in_view)) note_other_contents(path);
    return std::move(best_);
  }

 private:
  [[nodiscard]] bool is_whole() const { return best_.size() == size_; }

  bool look_at(int file, bool may_differ = true) {
    std::string found(size_, '\0');
    found.resize(static_cast<size_t>(std::max<ssize_t>(pread(file, found.data(), size_, offset_), 0)));
    const bool matches = format::checksum(format::text_bytes(found), 0) == digest_;
    if (matches || (may_differ && found.size() >= best_.size())) best_ = std::move(found);
    return matches;
  }

  bool look_at(const std::string& path, bool may_differ = true) {
    const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    return file && look_at(file.get(), may_differ);
  }

  int descriptor_;
  off_t offset_;
  size_t size_;
  uint64_t digest_ = 0;
  std::string best_;
};

}  // namespace

ssize_t record_read(const InputRequest& request, int descriptor, const void* data, ssize_t got) {
  if (got <= 0) return record_input(request, got);
  const Unnoticed unnoticed;
  const Bytes bytes(static_cast<const std::byte*>(data), static_cast<size_t>(got));
  if (!is_regular_file(descriptor)) return record_input(request, got, bytes);
  FileKeeper& files = runtime.recorder->files();
  files.count_journalled_read(file_tag(descriptor), bytes.size());
  if (got <= kLongestReadAlwaysKept || files.admits_read(bytes.size())) return record_input(request, got, bytes);
  const uint64_t digest = format::checksum(bytes, 0);
  return record_input(request, got, format::bytes_of(digest));
}

std::optional<InputAnswer> serve_read(InputRequest request, int descriptor, off_t offset) {
  request.is_renewed = true;
  std::optional<InputAnswer> answer = serve_input(request);
  if (!answer) return answer;
  const Unnoticed unnoticed;
  if (is_digest(*answer)) {
    ReadSearch search(*answer, descriptor, offset != -1 ? offset : lseek(descriptor, 0, SEEK_CUR));
    answer->head = std::make_shared<std::string>(search.run());
    answer->data = format::text_bytes(*answer->head);
    answer->result = std::ssize(answer->data);
  }
  if (runtime.copies) record_read(request, descriptor, answer->data.data(), answer->deliver());
  return answer;
}

}  // namespace mpirr::journal
