#include "debugger/arch/registers.h"

#include <cstring>

#include "debugger/protocol/packets.h"

namespace mpirr::debugger {

uint64_t Registers::word(size_t offset) const {
  uint64_t value = 0;
  if (hex.size() < 2 * (offset + sizeof value)) return 0;
  memcpy(&value, from_hex(std::string_view(hex).substr(2 * offset, 2 * sizeof value)).data(), sizeof value);
  return value;
}

std::vector<Watch> hardware_pieces(Watch watch) {
  std::vector<Watch> pieces;
  while (watch.size > 0 && pieces.size() <= kDebugRegisters) {
    uint32_t size = 8;
    while (size > watch.size || watch.address % size != 0) size /= 2;
    pieces.push_back({watch.address, size, watch.reads});
    watch.address += size;
    watch.size -= size;
  }
  return pieces;
}

}  // namespace mpirr::debugger
