#include "pack/compression.h"

#include <zstd_errors.h>

#include <cerrno>

namespace mpirr::pack {

Compressor::Compressor(int output) : output_(output) { ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1); }

bool Compressor::compress(std::string_view bytes, ZSTD_EndDirective directive) {
  ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
  for (size_t held = 1; directive == ZSTD_e_end ? held > 0 : input.pos < input.size;) {
    ZSTD_outBuffer output{buffer_.data(), buffer_.size(), 0};
    held = ZSTD_compressStream2(context_.get(), &output, &input, directive);
    errno = ENOMEM;  // Compressing has no other way to fail.
    if (ZSTD_isError(held) != 0 || !write_all(output_, {buffer_.data(), output.pos})) return false;
    written_ += output.pos;
  }
  return true;
}

std::string_view Decompressor::read() {
  ZSTD_outBuffer output{plain_.data(), plain_.size(), 0};
  while (output.pos == 0 && fault_.empty()) {
    if (input_.pos == input_.size) {
      input_ = {compressed_.data(), read_some(file_.get(), compressed_).size(), 0};
      fetched_ += input_.size;
    }
    if (input_.size == 0 && is_between_frames_) break;
    const size_t wanted = ZSTD_decompressStream(context_.get(), &output, &input_);
    is_between_frames_ = wanted == 0;
    if (ZSTD_isError(wanted) != 0) {
      const bool is_foreign = ZSTD_getErrorCode(wanted) == ZSTD_error_prefix_unknown;
      fault_ = is_foreign ? "this is not zstd data" : ZSTD_getErrorName(wanted);
    } else if (input_.size == 0 && output.pos == 0 && !is_between_frames_) {
      fault_ = "the file ends early";
    }
  }
  return {plain_.data(), fault_.empty() ? output.pos : 0};
}

}  // namespace mpirr::pack
