// Makes rr compress its trace at Brotli's fastest level, and only where that pays.
//
// rr (5.6 to 5.9) always takes level 5, on the rank's own core, and for a rank that receives numbers this was more
// than half of all recording time. It has no option for it. Debian 13's uses the system's Brotli, which is interposed.
// Other builds have it linked in, so its four functions get a jump to the system's copy. The format stays the same.
#include <brotli/encode.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "base/interpose.h"
#include "rr/protocol.h"
#include "rr/shim/cures.h"

namespace {

decltype(&BrotliEncoderSetParameter) system_set_parameter;
decltype(&BrotliEncoderCompressStream) system_compress_stream;

BROTLI_BOOL set_fast_parameter(BrotliEncoderState* state, BrotliEncoderParameter parameter, uint32_t value) {
  return system_set_parameter(state, parameter, parameter == BROTLI_PARAM_QUALITY ? BROTLI_MIN_QUALITY : value);
}

// Even that level takes 3.6 ms for a MiB of numbers, to save a tenth. So a stretch is compressed only if a sample from
// its start shrinks to a third, as polls and empty pages do.
constexpr size_t kStretchSize = 512 << 10;
constexpr size_t kSampleSize = 4 << 10;
constexpr size_t kLeastGain = 3;

// Events, and the data of a rank's start, compress far better than a small sample of them does.
bool may_be_messages(size_t size) {
  constexpr size_t kStartSize = 10 << 20;
  static std::atomic<size_t> data_size;
  std::array<char, 16> thread{};
  prctl(PR_GET_NAME, thread.data());
  return std::string_view(thread.data()) == "compress data" && (data_size += size) > kStartSize;
}

struct Stream {
  BrotliEncoderState* state;
  size_t* room;
  uint8_t** output;

  // Leaves the stream at a byte's boundary. At this level it never refers to what an earlier call was given.
  bool compress(std::span<const uint8_t> bytes, BrotliEncoderOperation operation = BROTLI_OPERATION_FLUSH) const {
    size_t left = bytes.size();
    const uint8_t* input = bytes.data();
    return system_compress_stream(state, operation, &left, &input, room, output, nullptr) == BROTLI_TRUE && *room > 0;
  }

  // As uncompressed meta-blocks (RFC 7932, 9.2), for which the encoder has no request.
  bool store(std::span<const uint8_t> bytes) const {
    constexpr size_t kHeaderSize = 3;
    for (size_t size = 0; !bytes.empty(); bytes = bytes.subspan(size)) {
      size = std::min<size_t>(bytes.size(), 1U << 16U);
      if (*room < kHeaderSize + size) return false;
      const size_t header = (size - 1) << 3U | 1U << 19U;
      *output = static_cast<uint8_t*>(mempcpy(mempcpy(*output, &header, kHeaderSize), bytes.data(), size));
      *room -= kHeaderSize + size;
    }
    return true;
  }

  bool add(std::span<const uint8_t> stretch) const {
    if (!may_be_messages(stretch.size())) return compress(stretch);
    const size_t sample = std::min(stretch.size(), kSampleSize);
    const size_t room_before = *room;
    if (!compress(stretch.first(sample))) return false;
    const bool pays = (room_before - *room) * kLeastGain <= sample;
    return pays ? compress(stretch.subspan(sample)) : store(stretch.subspan(sample));
  }
};

// rr gives room for a whole block, and starts `total` at zero.
BROTLI_BOOL compress_stream(BrotliEncoderState* state, BrotliEncoderOperation operation, size_t* input_size,
                            const uint8_t** input, size_t* room, uint8_t** output, size_t* total) {
  const Stream stream{state, room, output};
  const size_t room_before = *room;
  for (size_t size = 0; *input_size > 0; *input += size, *input_size -= size) {
    size = std::min(*input_size, kStretchSize);
    if (!stream.add({*input, size})) abort();  // rr would go on, and write a damaged block.
  }
  if (!stream.compress({}, operation)) abort();
  *total += room_before - *room;
  return BROTLI_TRUE;
}

struct [[gnu::packed]] Jump {
  std::array<uint8_t, 6> through_next_word{0xff, 0x25};
  void* target = nullptr;
};

bool protect(void* function, int protection) {
  const auto start = reinterpret_cast<uintptr_t>(function);
  const uintptr_t page = start & ~uintptr_t{4095};
  return mprotect(reinterpret_cast<void*>(page), start + sizeof(Jump) - page, protection) == 0;
}

// All four or none, since the two copies need not agree on the encoder's state. Without it, rr is only slower.
[[gnu::constructor]] void redirect_compression() {
  constexpr std::array kNames{"BrotliEncoderSetParameter", "BrotliEncoderCompressStream", "BrotliEncoderCreateInstance",
                              "BrotliEncoderDestroyInstance"};
  if (!applies(mpirr::rr::kCureSlowCompression) || dlsym(RTLD_DEFAULT, kNames[2]) == nullptr) return;
  void* system = dlopen("libbrotlienc.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  if (system == nullptr) return;
  system_set_parameter = reinterpret_cast<decltype(system_set_parameter)>(dlsym(system, kNames[0]));
  system_compress_stream = reinterpret_cast<decltype(system_compress_stream)>(dlsym(system, kNames[1]));
  if (dlsym(RTLD_DEFAULT, kNames[2]) == dlsym(system, kNames[2])) return;

  std::array<void*, kNames.size()> own{};
  std::array<Jump, kNames.size()> jumps{};
  for (size_t i = 0; i < kNames.size(); ++i) {
    own[i] = dlsym(RTLD_DEFAULT, kNames[i]);
    jumps[i].target = dlsym(system, kNames[i]);
    if (own[i] == nullptr || jumps[i].target == nullptr) return;
    if (!protect(own[i], PROT_READ | PROT_WRITE | PROT_EXEC)) return;
  }
  jumps[0].target = reinterpret_cast<void*>(set_fast_parameter);
  jumps[1].target = reinterpret_cast<void*>(compress_stream);
  for (size_t i = 0; i < kNames.size(); ++i) memcpy(own[i], &jumps[i], sizeof(Jump));
  for (void* function : own) protect(function, PROT_READ | PROT_EXEC);
}

}  // namespace

MPIRR_INTERPOSE(BROTLI_BOOL, BrotliEncoderSetParameter,
                (BrotliEncoderState * state, BrotliEncoderParameter parameter, uint32_t value)) {
  return (system_set_parameter != nullptr ? set_fast_parameter : MPIRR_NEXT(BrotliEncoderSetParameter))(
      state, parameter, value);
}

MPIRR_INTERPOSE(BROTLI_BOOL, BrotliEncoderCompressStream,
                (BrotliEncoderState * state, BrotliEncoderOperation operation, size_t* input_size,
                 const uint8_t** input, size_t* room, uint8_t** output, size_t* total)) {
  const auto compress = system_compress_stream != nullptr ? compress_stream : MPIRR_NEXT(BrotliEncoderCompressStream);
  return compress(state, operation, input_size, input, room, output, total);
}
