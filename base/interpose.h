// Standing in for functions of libc, in a preloaded library. It needs nothing linked but libdl.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>

// A C symbol that stands in for one of libc or MPI, or that a debugger looks for. All others are hidden.
#define MPIRR_EXPORT extern "C" [[gnu::visibility("default")]]

// Begins the definition of the exported function `name`. In C++ it is called mpirr_NAME, which keeps it clear of what
// libc's headers say about the original: that it never throws, or that a pointer is never null.
#define MPIRR_INTERPOSE(result, name, parameters)             \
  MPIRR_EXPORT result mpirr_##name parameters __asm__(#name); \
  result mpirr_##name parameters

// Exports an interposer under one more name, such as that of its large-file twin.
#define MPIRR_ALIAS(alias_name, name) \
  MPIRR_EXPORT decltype(mpirr_##name) mpirr_##alias_name __asm__(#alias_name) __attribute__((alias(#name)))

// The function that the interposer `name` hides.
#define MPIRR_NEXT(name) MPIRR_NEXT_VERSION(name, "")

// For a function with an older, incompatible version, which dlsym may return before glibc 2.36.
#define MPIRR_NEXT_VERSION(name, version) \
  reinterpret_cast<decltype(&mpirr_##name)>(::mpirr::NextSymbol<#name, version>::address())

// The same function for code that precedes the interposer, with the type that libc declares.
#define MPIRR_LIBC(name) reinterpret_cast<decltype(&::name)>(::mpirr::NextSymbol<#name, "">::address())

namespace mpirr {

class ErrnoKeeper {
 public:
  ErrnoKeeper() = default;
  ErrnoKeeper(const ErrnoKeeper&) = delete;
  ErrnoKeeper& operator=(const ErrnoKeeper&) = delete;
  ~ErrnoKeeper() { errno = value_; }

  [[nodiscard]] int value() const { return value_; }

 private:
  int value_ = errno;
};

inline void* next_symbol(std::atomic<void*>& found, const char* name, const char* version = nullptr) {
  void* address = found.load(std::memory_order_relaxed);
  if (address == nullptr) {
    const ErrnoKeeper keeper;
    if (version != nullptr) address = dlvsym(RTLD_NEXT, name, version);
    if (address == nullptr) address = dlsym(RTLD_NEXT, name);
    if (address == nullptr) dlerror();  // Or the program would find our failure.
    found.store(address, std::memory_order_relaxed);
  }
  return address;
}

template <size_t kSize>
struct SymbolText {
  // NOLINTNEXTLINE(*-avoid-c-arrays, google-explicit-constructor): it makes a literal a template's argument.
  constexpr SymbolText(const char (&literal)[kSize]) { std::copy_n(literal, kSize, text.begin()); }
  std::array<char, kSize> text{};
};

// dlsym may allocate, so it must not be left to a first use in a signal handler: each is looked up as this library is
// loaded. Other libraries' constructors run sooner, and look up what they use.
template <SymbolText kName, SymbolText kVersion>
class NextSymbol {
 public:
  static void* address() {
    static_cast<void>(&looked_up_);  // This use makes it exist.
    return next_symbol(found_, kName.text.data(), kVersion.text[0] != '\0' ? kVersion.text.data() : nullptr);
  }

 private:
  static inline constinit std::atomic<void*> found_;
  // Before the library's own constructor hands the heap to the program: a failure allocates, before glibc 2.34.
  static inline const struct LookUp {
    LookUp() noexcept { address(); }
  } looked_up_ __attribute__((init_priority(1000)));
};

// Not for signal handlers. For a function of a tool or of a language's runtime, which the process may not have.
template <typename... Arguments>
void call_if_loaded(const char* name, Arguments... arguments) {
  if (void* function = dlsym(RTLD_DEFAULT, name)) reinterpret_cast<void (*)(Arguments...)>(function)(arguments...);
}

}  // namespace mpirr
