#include "journal/core/python.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <cstring>

#include "base/text.h"
#include "format/journal_encoding.h"
#include "journal/core/modules.h"
#include "journal/core/runtime.h"

namespace mpirr::journal {
namespace {

// Offsets in CPython's structures on x86-64, which stay within a minor version. No call gives them without the lock.
struct PythonLayout {
  int minor;
  uint8_t top;        // In a thread's state.
  int8_t in_c_frame;  // Unless negative, `top` leads to a _PyCFrame, with the frame here.
  uint8_t code;       // In a frame.
  uint8_t previous;
  uint8_t position;    // A pointer into the code since 3.11, and an int before.
  uint8_t file;        // In a code object. Its name follows.
  uint8_t ascii_text;  // In a string. Any other has two more words before.
};
constexpr std::array<PythonLayout, 7> kPythonLayouts = {{{8, 24, -1, 32, 24, 104, 104, 48},
                                                         {9, 24, -1, 32, 24, 104, 104, 48},
                                                         {10, 24, -1, 32, 24, 96, 104, 48},
                                                         {11, 56, 8, 32, 48, 56, 112, 48},
                                                         {12, 56, 0, 0, 8, 56, 112, 40},
                                                         {13, 72, -1, 0, 8, 56, 112, 40},
                                                         {14, 72, -1, 0, 8, 56, 112, 40}}};
constexpr size_t kTypeOfObject = 8;
constexpr size_t kLengthOfString = 16;
constexpr size_t kStateOfString = 32;
constexpr size_t kBasicSizeOfType = 32;  // Of a code object, this is where its instructions begin.

struct Interpreter {
  PythonLayout layout{};
  uintptr_t (*thread_state)() = nullptr;
  int (*line_at)(uintptr_t code, int offset) = nullptr;
  uintptr_t code_type = 0;
  ModuleRange range;
};
constinit Interpreter interpreter;

template <typename T = uintptr_t>
T python_field(uintptr_t object, size_t offset) {
  return *reinterpret_cast<const T*>(object + offset);
}

std::string_view python_text(uintptr_t string, PythonFrames::Text& room) {
  const auto state = python_field<uint8_t>(string, kStateOfString);
  const size_t width = state >> 2 & 7;
  const bool is_compact = (state & 32) != 0;
  const uintptr_t first = string + interpreter.layout.ascii_text +
                          ((state & 64) != 0               ? 0
                           : interpreter.layout.minor < 12 ? 24
                                                           : 16);
  char* out = room.data();
  for (size_t i = 0; is_compact && i < python_field(string, kLengthOfString) && out < room.end() - 4; ++i) {
    uint32_t point = 0;
    std::memcpy(&point, reinterpret_cast<const void*>(first + i * width), std::min(width, sizeof point));
    const bool is_raw_byte = point >= 0xdc80 && point <= 0xdcff;  // Of a file name that is not UTF-8.
    if (is_raw_byte) *out++ = static_cast<char>(point);
    if (!is_raw_byte) out = boost::locale::utf::utf_traits<char>::encode(point == '\n' ? ' ' : point, out);
  }
  return {room.data(), out};
}

}  // namespace

void look_for_python() {
  void* const version_of = has_python ? nullptr : dlsym(RTLD_DEFAULT, "Py_GetVersion");
  if (version_of == nullptr) return;
  const std::string_view version = reinterpret_cast<const char* (*)()>(version_of)();
  const auto* layout = std::ranges::find_if(
      kPythonLayouts, [&](const PythonLayout& one) { return version.starts_with(fmt::format("3.{}.", one.minor)); });
  if (layout == kPythonLayouts.end() || contains(version, "free-threading") || contains(version, "PyPy")) return;
  interpreter = {*layout, reinterpret_cast<uintptr_t (*)()>(dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState")),
                 reinterpret_cast<int (*)(uintptr_t, int)>(dlsym(RTLD_DEFAULT, "PyCode_Addr2Line")),
                 reinterpret_cast<uintptr_t>(dlsym(RTLD_DEFAULT, "PyCode_Type")), module_holding(version_of).range};
  has_python = interpreter.thread_state != nullptr && interpreter.line_at != nullptr && interpreter.code_type != 0;
}

bool is_in_interpreter(uintptr_t address) { return interpreter.range.holds(address); }

PythonFrames::PythonFrames() {
  const uintptr_t state = has_python ? interpreter.thread_state() : 0;
  if (state != 0) next_ = python_field(state, interpreter.layout.top);
  if (next_ != 0 && interpreter.layout.in_c_frame >= 0) next_ = python_field(next_, interpreter.layout.in_c_frame);
}

bool PythonFrames::next() {
  while ((frame_ = next_) != 0) {
    next_ = python_field(frame_, interpreter.layout.previous);
    code_ = python_field(frame_, interpreter.layout.code) & ~uintptr_t{3};  // 3.14 has flags there.
    // Since 3.12 each entry from C has a frame of its own.
    constexpr size_t kOwnerIn12 = 70;
    if (interpreter.layout.minor == 12 && python_field<uint8_t>(frame_, kOwnerIn12) == 3) continue;
    if (code_ != 0 && python_field(code_, kTypeOfObject) == interpreter.code_type) return true;
  }
  return false;
}

uint64_t PythonFrames::key() const {
  const uint64_t code = code_ * format::kGoldenRatio + python_field(code_, interpreter.layout.file);
  return code * format::kGoldenRatio + python_field<uint32_t>(frame_, interpreter.layout.position);
}

int PythonFrames::line() const {
  const PythonLayout& layout = interpreter.layout;
  const int offset = layout.minor < 11 ? python_field<int>(frame_, layout.position) * (layout.minor == 10 ? 2 : 1)
                                       : static_cast<int>(python_field(frame_, layout.position) - code_ -
                                                          python_field(interpreter.code_type, kBasicSizeOfType));
  return std::max(interpreter.line_at(code_, offset), 0);
}

std::string_view PythonFrames::file(Text& room) const {
  return python_text(python_field(code_, interpreter.layout.file), room);
}

std::string_view PythonFrames::function(Text& room) const {
  return python_text(python_field(code_, interpreter.layout.file + sizeof(uintptr_t)), room);
}

bool is_python_reporting() {
  if (!has_python || interpreter.thread_state() == 0) return false;
  PythonFrames::Text room;
  std::string_view outermost;
  for (PythonFrames frames; frames.next();) outermost = frames.function(room);
  return outermost.empty() || outermost == "_print_exception_bltin";  // Since 3.13, it is printed from Python.
}

}  // namespace mpirr::journal

const char* mpirr_python_stack() {
  using namespace mpirr::journal;
  static std::array<char, 32 << 10> text;
  const Unnoticed unnoticed;
  look_for_python();
  char* out = text.data();
  PythonFrames::Text file;
  PythonFrames::Text function;
  for (PythonFrames frames; frames.next() && out < text.end() - 3 * file.size();) {
    out = fmt::format_to(out, "{} at {}:{}\n", frames.function(function), frames.file(file), frames.line());
  }
  *out = '\0';
  return text.data();
}
