// What a rerun must know at a call, but the journal tells only later or in another thread. A plan is a file of these,
// sorted. It is made from the whole journal before the rank starts, and lasts no longer than the rerun.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "format/call_record.h"

namespace mpirr::format {

struct Steer {
  enum class Kind : uint32_t {
    kMatch,     // The wildcard receive `subject` takes the message from `source` with `tag`.
    kWithhold,  // The request `subject` was cancelled, so it must not be begun.
    kLead,      // A kFollow names this call.
    kFollow,    // The call comes after that of `thread` whose record is `subject`, as they use the same envelope.
  };

  uint64_t record = 0;  // Of the call that is steered: its offset, or unfinished_record().
  uint64_t subject = 0;
  Kind kind = Kind::kMatch;
  uint32_t thread = 0;
  int32_t source = 0;
  int32_t tag = 0;

  bool operator<(const Steer& other) const {
    return record != other.record ? record < other.record : subject < other.subject;
  }
};

inline std::span<const Steer> steers_of(Bytes file, uint64_t record) {
  const std::span plan(reinterpret_cast<const Steer*>(file.data()), file.size() / sizeof(Steer));
  const auto first = std::ranges::lower_bound(plan, record, {}, &Steer::record);
  return {first, std::find_if(first, plan.end(), [&](const Steer& steer) { return steer.record != record; })};
}

}  // namespace mpirr::format
