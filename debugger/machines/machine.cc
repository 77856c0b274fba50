#include "debugger/machines/machine.h"

namespace mpirr::debugger {

std::string Machine::read_text(Address address) {
  constexpr size_t kPiece = 256, kLongest = 8192;
  std::string text;
  while (text.size() < kLongest) {
    const std::string piece = read(address + text.size(), kPiece);
    text += piece.substr(0, piece.find('\0'));
    if (piece.size() < kPiece || piece.find('\0') != std::string::npos) break;
  }
  return text;
}

}  // namespace mpirr::debugger
