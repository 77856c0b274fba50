// Makes rr compress its trace at Brotli's fastest level.
//
// rr (5.6 to 5.9) always takes level 5, on the rank's own core, and for a rank that receives numbers this was more
// than half of all recording time. It has no option for it, and its Brotli is linked in, so that calls cannot be
// interposed. Instead the four functions that it uses get a jump to the system's copy. The format stays the same.
#include <brotli/encode.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "rr/protocol.h"
#include "rr/shim/cures.h"

namespace {

decltype(&BrotliEncoderSetParameter) system_set_parameter;
decltype(&BrotliEncoderCompressStream) system_compress_stream;

BROTLI_BOOL set_fast_parameter(BrotliEncoderState* state, BrotliEncoderParameter parameter, uint32_t value) {
  return system_set_parameter(state, parameter, parameter == BROTLI_PARAM_QUALITY ? BROTLI_MIN_QUALITY : value);
}

// rr finishes a stream with a null `input`, which the fastest level reads through (Brotli 1.0.9).
BROTLI_BOOL compress_stream(BrotliEncoderState* state, BrotliEncoderOperation operation, size_t* input_size,
                            const uint8_t** input, size_t* output_size, uint8_t** output, size_t* total) {
  const uint8_t* nothing = nullptr;
  return system_compress_stream(state, operation, input_size, input != nullptr ? input : &nothing, output_size, output,
                                total);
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
  if (!applies(mpirr::rr::kCureSlowCompression) || dlsym(RTLD_DEFAULT, kNames[0]) == nullptr) return;
  void* system = dlopen("libbrotlienc.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  if (system == nullptr) return;

  std::array<void*, kNames.size()> own{};
  std::array<Jump, kNames.size()> jumps{};
  for (size_t i = 0; i < kNames.size(); ++i) {
    own[i] = dlsym(RTLD_DEFAULT, kNames[i]);
    jumps[i].target = dlsym(system, kNames[i]);
    if (own[i] == nullptr || jumps[i].target == nullptr || own[i] == jumps[i].target) return;
    if (!protect(own[i], PROT_READ | PROT_WRITE | PROT_EXEC)) return;
  }
  system_set_parameter = reinterpret_cast<decltype(system_set_parameter)>(jumps[0].target);
  jumps[0].target = reinterpret_cast<void*>(set_fast_parameter);
  system_compress_stream = reinterpret_cast<decltype(system_compress_stream)>(jumps[1].target);
  jumps[1].target = reinterpret_cast<void*>(compress_stream);
  for (size_t i = 0; i < kNames.size(); ++i) memcpy(own[i], &jumps[i], sizeof(Jump));
  for (void* function : own) protect(function, PROT_READ | PROT_EXEC);
}

}  // namespace
