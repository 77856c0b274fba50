#include "hunt/reduction.h"

namespace mpirr::hunt {
namespace {

using Twists = std::vector<format::Twist>;

class Reducer {
 public:
  Reducer(Twists script, const Retrial& retry, const std::function<bool()>& may_go_on)
      : script_(std::move(script)), retry_(&retry), may_go_on_(&may_go_on) {}

  Twists run() && {
    std::ranges::stable_sort(script_, {}, [](const format::Twist& twist) { return std::pair(twist.kind, twist.site); });
    keep_one_kind();
    size_t parts = 2;
    while (script_.size() > 1 && (*may_go_on_)()) {
      parts = std::min(parts, script_.size());
      if (drop_a_part(parts)) {
        parts = std::max<size_t>(parts - 1, 2);
      } else if (parts < script_.size()) {
        parts *= 2;
      } else if (!drop_a_part(parts)) {  // Timing has its say in every run, so each gets a second try.
        break;
      }
    }
    return std::move(script_);
  }

 private:
  bool suffices(const Twists& fewer) {
    if (fewer.empty() || fewer.size() == script_.size() || !(*may_go_on_)()) return false;
    const std::optional<Twists> made = (*retry_)(fewer);
    if (!made) return false;
    script_ = made->size() < fewer.size() ? *made : fewer;
    return true;
  }

  // One kind is mostly enough. The first ones name a choice, and so explain more than a pause that led to it.
  void keep_one_kind() {
    for (size_t kind = 0; kind < format::Twist::kKinds; ++kind) {
      Twists some = script_;
      std::erase_if(some, [&](const format::Twist& twist) { return static_cast<size_t>(twist.kind) != kind; });
      if (suffices(some)) return;
    }
  }

  bool drop_a_part(size_t parts) {
    for (size_t part = parts; part-- > 0;) {
      Twists rest = script_;
      rest.erase(rest.begin() + script_.size() * part / parts, rest.begin() + script_.size() * (part + 1) / parts);
      if (suffices(rest)) return true;
    }
    return false;
  }

  Twists script_;
  const Retrial* retry_;
  const std::function<bool()>* may_go_on_;
};

}  // namespace

Twists reduce(Twists script, const Retrial& retry, const std::function<bool()>& may_go_on) {
  return Reducer(std::move(script), retry, may_go_on).run();
}

}  // namespace mpirr::hunt
