// fuzzer TARGET CORPUS [libFuzzer's arguments]. If CORPUS is a directory, the target's seeds are added to it.
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/janitor.h"
#include "tests/fuzz/target.h"

extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*test)(const uint8_t* bytes, size_t size));

namespace mpirr::fuzz {
namespace {

const Target* chosen = nullptr;

int run_chosen(const uint8_t* bytes, size_t size) {
  try {
    chosen->run({reinterpret_cast<const char*>(bytes), size});
  } catch (const Error&) {
    return 0;
  }
  return 0;
}

// A seed that is refused would leave the fuzzer at the parser's door, so its Error ends the program.
void add_seeds(const fs::path& corpus) {
  int number = 0;
  for (const std::string& seed : chosen->seeds()) {
    chosen->run(seed);
    replace_file(corpus / fmt::format("seed-{}", ++number), seed);
  }
}

}  // namespace

std::vector<Target>& targets() {
  static std::vector<Target> registered;
  return registered;
}

const fs::path& scratch_directory() {
  static const TemporaryDirectory directory;
  return directory.path();
}

std::string file_bytes(const fs::path& path) { return read_file(path, UINT32_MAX); }

void require(bool holds, const char* claim) {
  if (holds) return;
  say("this does not hold: {}", claim);
  abort();
}

}  // namespace mpirr::fuzz

int main(int argc, char** argv) {
  using namespace mpirr::fuzz;
  const auto target = std::ranges::find(targets(), argc > 2 ? argv[1] : "", &Target::name);
  if (target == targets().end()) {
    for (const Target& known : targets()) fmt::print("{}\n", known.name);
    return argc > 1 ? 2 : 0;
  }
  chosen = &*target;
  if (mpirr::fs::is_directory(argv[2])) add_seeds(argv[2]);
  std::swap(argv[0], argv[1]);
  --argc;
  ++argv;
  return LLVMFuzzerRunDriver(&argc, &argv, run_chosen);
}
