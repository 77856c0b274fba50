// A zstd file, as a stream. libarchive 3.6's own filter neither writes zstd's checksum nor reads as far as it.
#pragma once

#include <zstd.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace mpirr::pack {

class Compressor {
 public:
  explicit Compressor(int output);

  // Both return false, with errno set, if the output takes no more.
  bool write(std::string_view bytes) { return compress(bytes, ZSTD_e_continue); }
  bool finish() { return compress({}, ZSTD_e_end); }

  uint64_t written() const { return written_; }

 private:
  bool compress(std::string_view bytes, ZSTD_EndDirective directive);

  int output_;
  std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::vector<char> buffer_ = std::vector<char>(ZSTD_CStreamOutSize());
  uint64_t written_ = 0;
};

class Decompressor {
 public:
  explicit Decompressor(const fs::path& path) : file_(open_for_reading(path)) {}

  // The next piece, valid until the next call. Empty at the end, and after a fault.
  std::string_view read();

  // Why reading stopped early, or empty.
  const std::string& fault() const { return fault_; }
  // How far the file has been read.
  uint64_t offset() const { return fetched_ - (input_.size - input_.pos); }

 private:
  Fd file_;
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::vector<char> compressed_ = std::vector<char>(ZSTD_DStreamInSize());
  std::vector<char> plain_ = std::vector<char>(ZSTD_DStreamOutSize());
  ZSTD_inBuffer input_{};
  uint64_t fetched_ = 0;
  bool is_between_frames_ = false;
  std::string fault_;
};

}  // namespace mpirr::pack
