#include "rr/stream.h"

#include <brotli/decode.h>
#include <brotli/encode.h>
#include <capnp/serialize-packed.h>
#include <fcntl.h>
#include <unistd.h>

#include <vector>

#include "base/error.h"

namespace mpirr::rr {
namespace {

struct BlockHeader {
  uint32_t compressed_size = 0;
  uint32_t size = 0;
};

// rr writes blocks of at most 1 MiB.
constexpr uint32_t kBlockSize = 1U << 20U;
constexpr uint32_t kBlockSizeLimit = 16 * kBlockSize;

Error damaged_stream(const fs::path& file, uint64_t offset) {
  return Error("{} is damaged at offset {}; copy it again", file.string(), offset);
}

class BlockReader : public kj::BufferedInputStream {
 public:
  explicit BlockReader(const fs::path& path) : path_(path), file_(open_for_reading(path)) {}

  kj::ArrayPtr<const kj::byte> tryGetReadBuffer() override {
    while (used_ == block_.size() && load_block()) continue;
    return {block_.data() + used_, block_.size() - used_};
  }

  size_t tryRead(void* buffer, size_t /*least*/, size_t most) override {
    size_t done = 0;
    for (auto bytes = tryGetReadBuffer(); done < most && bytes.size() > 0; bytes = tryGetReadBuffer()) {
      const size_t count = std::min(bytes.size(), most - done);
      memcpy(static_cast<char*>(buffer) + done, bytes.begin(), count);
      used_ += count;
      done += count;
    }
    return done;
  }

  void skip(size_t count) override {
    while (count > 0) {
      const size_t step = std::min(count, tryGetReadBuffer().size());
      if (step == 0) throw damaged_stream(path_, block_offset_);
      used_ += step;
      count -= step;
    }
  }

  uint64_t position() const { return block_position_ + used_; }
  uint64_t block_offset() const { return block_offset_; }
  std::string_view used_part_of_block() const { return {reinterpret_cast<const char*>(block_.data()), used_}; }

 private:
  bool load_block() {
    BlockHeader header;
    const ssize_t got = pread(file_.get(), &header, sizeof header, static_cast<off_t>(next_offset_));
    if (got == 0) return false;
    block_offset_ = next_offset_;
    if (got != sizeof header || std::max(header.compressed_size, header.size) > kBlockSizeLimit) {
      throw damaged_stream(path_, block_offset_);
    }
    const std::string compressed = read_at(file_.get(), block_offset_ + sizeof header, header.compressed_size);
    block_position_ += std::exchange(used_, 0);
    block_.resize(header.size);
    size_t size = block_.size();
    const BrotliDecoderResult result = BrotliDecoderDecompress(
        compressed.size(), reinterpret_cast<const uint8_t*>(compressed.data()), &size, block_.data());
    if (compressed.size() != header.compressed_size || result != BROTLI_DECODER_RESULT_SUCCESS || size != header.size) {
      throw damaged_stream(path_, block_offset_);
    }
    next_offset_ += sizeof header + header.compressed_size;
    return true;
  }

  fs::path path_;
  Fd file_;
  std::vector<uint8_t> block_;
  size_t used_ = 0;
  uint64_t block_position_ = 0;
  uint64_t block_offset_ = 0;
  uint64_t next_offset_ = 0;
};

}  // namespace

std::string compress_blocks(std::string_view bytes) {
  constexpr int kQuality = 2;
  std::string blocks;
  for (size_t start = 0; start < bytes.size(); start += kBlockSize) {
    const std::string_view block = bytes.substr(start, kBlockSize);
    size_t size = BrotliEncoderMaxCompressedSize(block.size());
    std::vector<uint8_t> compressed(size);
    BrotliEncoderCompress(kQuality, BROTLI_DEFAULT_WINDOW, BROTLI_MODE_GENERIC, block.size(),
                          reinterpret_cast<const uint8_t*>(block.data()), &size, compressed.data());
    const BlockHeader header{static_cast<uint32_t>(size), static_cast<uint32_t>(block.size())};
    blocks.append(reinterpret_cast<const char*>(&header), sizeof header);
    blocks.append(reinterpret_cast<const char*>(compressed.data()), size);
  }
  return blocks;
}

void for_each_message(const fs::path& file,
                      const std::function<void(capnp::MessageReader&, uint64_t position)>& visit) {
  BlockReader input(file);
  auto scratch = kj::heapArray<capnp::word>(4096);
  try {
    while (input.tryGetReadBuffer().size() > 0) {
      const uint64_t position = input.position();
      capnp::PackedMessageReader message(input, {}, scratch);
      visit(message, position);
    }
  } catch (const kj::Exception&) {
    throw damaged_stream(file, input.block_offset());
  }
}

uint64_t size_of_whole_blocks(const fs::path& file) {
  const Fd input = open_for_reading(file);
  const uint64_t end = fs::file_size(file);
  uint64_t size = 0;
  BlockHeader header;
  for (uint64_t offset = 0; pread(input.get(), &header, sizeof header, static_cast<off_t>(offset)) == sizeof header;) {
    offset += sizeof header + header.compressed_size;
    if (offset <= end) size += header.size;
  }
  return size;
}

void cut_records(const fs::path& file, uint64_t position) {
  BlockReader input(file);
  input.skip(position);
  const std::string last = compress_blocks(input.used_part_of_block());
  fs::permissions(file, fs::perms::owner_write, fs::perm_options::add);  // rr leaves it read-only.
  const Fd output(open(file.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!output || ftruncate(output.get(), static_cast<off_t>(input.block_offset())) != 0 ||
      !write_all(output.get(), last)) {
    throw system_error("cannot shorten {}", file.string());
  }
}

void append_packed(const fs::path& file, std::string_view packed) {
  const Fd output(open(file.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!output || !write_all(output.get(), compress_blocks(packed)))
    throw system_error("cannot write {}", file.string());
}

void visit_packed(std::string_view packed, const fs::path& name,
                  const std::function<void(capnp::MessageReader&)>& visit) {
  try {
    kj::ArrayInputStream input({reinterpret_cast<const kj::byte*>(packed.data()), packed.size()});
    capnp::PackedMessageReader message(input);
    visit(message);
  } catch (const kj::Exception&) {
    throw damaged_stream(name, 0);
  }
}

std::string pack(capnp::MessageBuilder& message) {
  kj::VectorOutputStream output;
  capnp::writePackedMessage(output, message);
  return std::string(text_of(output.getArray().asConst()));
}

}  // namespace mpirr::rr
