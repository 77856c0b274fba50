#include "journal/core/memory_records.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "format/file_store.h"
#include "format/layout.h"
#include "journal/core/input.h"
#include "journal/core/recorder.h"
#include "journal/core/replayer.h"

namespace mpirr::journal {
namespace {

InputRequest address_request(std::string_view function, size_t size) {
  return {.kind = InputKind::kMachine, .function = function, .argument = size, .is_optional = true, .is_renewed = true};
}

}  // namespace

uint64_t keep_memory(std::span<const std::byte> contents) {
  const ErrnoKeeper keeper;
  return writes_journal() ? runtime.recorder->files().keep("a part of a shared window", contents) : 0;
}

std::string kept_memory(uint64_t id) {
  const ErrnoKeeper keeper;
  const format::StoredFile* file = runtime.replayer->stored_file(id);
  if (file == nullptr) return "";
  const std::string path = format::stored_file_path(runtime.replay->settings.rank_directory, file->hash);
  std::string contents = read_at(Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)).get(), 0, file->size);
  if (format::hash_contents(format::text_bytes(contents)) != file->hash) contents.clear();
  return contents;
}

void record_address(std::string_view function, size_t size, void* address) {
  if (records_inputs()) record_input(address_request(function, size), reinterpret_cast<int64_t>(address));
}

void* recorded_address(std::string_view function, size_t size) {
  const auto answer = input_mode() == Mode::kReplay ? serve_input(address_request(function, size)) : std::nullopt;
  return answer ? reinterpret_cast<void*>(answer->result) : nullptr;
}

void beware_of_spinning() {
  const ErrnoKeeper keeper;
  runtime.replayer->limit_time_between_calls();
}

bool is_recorded_rank(int rank) {
  const ErrnoKeeper keeper;
  const std::string path =
      fmt::format("{}/../{}{}", runtime.recorder->rank_directory(), format::kRankDirectoryPrefix, rank);
  return access(path.c_str(), F_OK) == 0;
}

std::string job_key() {
  const ErrnoKeeper keeper;
  const std::string path = fmt::format("{}/../{}", runtime.recorder->rank_directory(), format::kJobClaimName);
  const std::string claim = read_to_end(Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC)).get());
  return format::hash_contents(format::text_bytes(claim));
}

}  // namespace mpirr::journal
