// The ways to open a file, temporary ones included.
#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "base/text.h"
#include "journal/core/crossing.h"
#include "journal/core/input.h"
#include "journal/inputs/descriptors.h"
#include "journal/inputs/opening.h"
#include "journal/inputs/scratch_view.h"

namespace mpirr::journal {
namespace {

int flags_of_stream(std::string_view mode) {
  mode = mode.substr(0, mode.find(','));
  const int creation = mode.starts_with('w') ? O_CREAT | O_TRUNC : mode.starts_with('a') ? O_CREAT | O_APPEND : 0;
  const int access = contains(mode, "+") ? O_RDWR : creation != 0 ? O_WRONLY : O_RDONLY;
  return access | creation | (contains(mode, "x") ? O_EXCL : 0);
}

template <typename Open>
FILE* open_stream(const char* path, const char* mode, Open open) {
  if (runtime.started && runtime.replay == nullptr && input_mode() != Mode::kRecord) return open(path, mode);
  const int flags = flags_of_stream(mode);
  FILE* stream = nullptr;
  bool has_tried = false;
  const auto open_as_stream = [&](const char* place, int new_flags) {
    std::string new_mode = mode;
    if (new_flags != flags) std::erase(new_mode, 'x');
    has_tried = true;
    const FlagScope heap = use_program_heap();
    stream = open(place, new_mode.c_str());
    return stream != nullptr ? fileno(stream) : -1;
  };
  take_open(AT_FDCWD, path, flags, std::ref(open_as_stream));
  // A failure leaves its mark on the heap, and closes the stream of freopen.
  if (!has_tried) ErrnoKeeper(), open_as_stream("", flags);
  return stream;
}

constexpr size_t kRandomLetters = 6;

// Fills in a template's XXXXXX as the recording did. `make` returns -1 on failure, and runs only outside a replay.
template <typename Make>
int choose_name(char* name, int suffix_size, Make make) {
  const size_t size = std::strlen(name);
  if (suffix_size < 0 || size < kRandomLetters + static_cast<size_t>(suffix_size)) return make();
  const std::span letters(name + size - suffix_size - kRandomLetters, kRandomLetters);
  const bool is_viewed = in_scratch_view();
  const auto ask = [&] {
    if (!is_viewed) return make();
    const OutsideProgram outside;
    std::ignore = getentropy(letters.data(), letters.size());
    for (char& letter : letters) letter = static_cast<char>('a' + static_cast<unsigned char>(letter) % 26);
    return 0;
  };
  return take_input({InputKind::kRandom, "temporary name"}, letters.data(), letters.size(), ask,
                    [](int) { return kRandomLetters; });
}

}  // namespace

// The mode is a variadic argument, which the ABI passes as it would a named one.
MPIRR_ENTRY_64(int, openat, (int directory, const char* path, int flags, mode_t mode)) {
  return take_open(directory, path, flags,
                   [&](const char* place, int how) { return MPIRR_NEXT(openat)(directory, place, how, mode); });
}

MPIRR_ENTRY_64(int, open, (const char* path, int flags, mode_t mode)) {
  return take_open(AT_FDCWD, path, flags,
                   [&](const char* place, int how) { return MPIRR_NEXT(open)(place, how, mode); });
}

MPIRR_ENTRY(int, __open_2, (const char* path, int flags)) { return mpirr_open(path, flags, 0); }
MPIRR_ENTRY_ALIAS(__open64_2, __open_2);

MPIRR_ENTRY(int, __openat_2, (int directory, const char* path, int flags)) {
  return mpirr_openat(directory, path, flags, 0);
}
MPIRR_ENTRY_ALIAS(__openat64_2, __openat_2);

MPIRR_ENTRY_64(int, creat, (const char* path, mode_t mode)) {
  return mpirr_open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}

MPIRR_ENTRY_64(FILE*, fopen, (const char* path, const char* mode)) {
  return open_stream(path, mode, MPIRR_NEXT(fopen));
}

MPIRR_ENTRY_64(FILE*, freopen, (const char* path, const char* mode, FILE* stream)) {
  return open_stream(path, mode,
                     [&](const char* place, const char* how) { return MPIRR_NEXT(freopen)(place, how, stream); });
}

MPIRR_ENTRY_64(int, mkostemps, (char* name, int suffix_size, int flags)) {
  int descriptor = -1;
  const auto make = [&] { return std::min(descriptor = MPIRR_NEXT(mkostemps)(name, suffix_size, flags), 0); };
  if (choose_name(name, suffix_size, make) != 0) return -1;
  return take_open(AT_FDCWD, name, flags | O_RDWR | O_CREAT | O_EXCL, [&](const char* place, int how) {
    return descriptor >= 0 ? descriptor : MPIRR_NEXT(open)(place, how, 0600);
  });
}

MPIRR_ENTRY_64(int, mkstemps, (char* name, int suffix_size)) { return mpirr_mkostemps(name, suffix_size, 0); }

MPIRR_ENTRY_64(int, mkostemp, (char* name, int flags)) { return mpirr_mkostemps(name, 0, flags); }

MPIRR_ENTRY_64(int, mkstemp, (char* name)) { return mpirr_mkostemps(name, 0, 0); }

MPIRR_ENTRY(char*, mkdtemp, (char* name)) {
  if (choose_name(name, 0, [&] { return MPIRR_NEXT(mkdtemp)(name) != nullptr ? 0 : -1; }) != 0) return nullptr;
  if (in_scratch_view()) {
    const OutsideProgram outside;
    view::make_directory(absolute_path(AT_FDCWD, name));
  }
  return name;
}

MPIRR_ENTRY(char*, mktemp, (char* name)) {
  if (choose_name(name, 0, [&] { return *MPIRR_NEXT(mktemp)(name) != '\0' ? 0 : -1; }) != 0) *name = '\0';
  return name;
}

MPIRR_ENTRY(char*, tmpnam, (char* out)) {
  static std::array<char, L_tmpnam> own;
  char* name = out != nullptr ? out : own.data();
  const auto ask = [&] { return MPIRR_NEXT(tmpnam)(name) != nullptr ? 0 : -1; };
  const auto used = [&](int) { return std::strlen(name) + 1; };
  return take_input({InputKind::kRandom, "tmpnam"}, name, L_tmpnam, ask, used) == 0 ? name : nullptr;
}

MPIRR_ENTRY_64(FILE*, tmpfile, ()) {
  if (!in_scratch_view()) return MPIRR_NEXT(tmpfile)();
  const OutsideProgram outside;
  std::string name = runtime.replay->path(kTemporaryName) + "/XXXXXX";
  const int descriptor = mpirr_mkstemp(name.data());
  unlink(name.c_str());
  return fdopen(descriptor, "w+");
}

}  // namespace mpirr::journal
