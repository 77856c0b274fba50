#include <gmock/gmock.h>

#include "base/x86.h"
#include "hunt/reduction.h"
#include "tests/unit/property.h"

namespace mpirr::hunt {
namespace {

using format::Twist;
using TwistList = std::vector<Twist>;

TEST(Reduction, KeepsJustWhatTheFailureNeeds) {
  expect_property(100, [] {
    TwistList script(*rc::gen::inRange(1, 200));
    for (size_t i = 0; i < script.size(); ++i)
      script[i] = {.kind = static_cast<Twist::Kind>(i % Twist::kKinds), .turn = i};
    std::set<size_t> places;
    for (int left = *rc::gen::inRange(1, 4); left > 0; --left)
      places.insert(*rc::gen::inRange<size_t>(0, script.size()));
    TwistList needed = script;
    std::erase_if(needed, [&](const Twist& twist) { return !places.contains(twist.turn); });
    const auto retry = [&](const TwistList& tried) {
      const auto is_tried = [&](const Twist& twist) { return std::ranges::count(tried, twist) != 0; };
      return std::ranges::all_of(needed, is_tried) ? std::optional(tried) : std::nullopt;
    };
    RC_ASSERT(std::ranges::is_permutation(reduce(script, retry, [] { return true; }), needed));
  });
}

TEST(Chaos, AScriptMakesItsOwnTwistsAndNoOthers) {
  format::Chaos chaos{{.is_scripted = true},
                      {{Twist::Kind::kMatch, Twist::Span::kAlways, 7, 1, 9, 2},
                       {Twist::Kind::kMatch, Twist::Span::kOnce, 7, 1, 3, 5},
                       {Twist::Kind::kMatch, Twist::Span::kOnce, 7, 0, 4, 5}}};
  chaos = format::Chaos::decode(chaos.encode()).value();
  chaos.narrow_to(1, 2);
  std::vector<int> values;
  values.reserve(11);
  for (int turn = 0; turn < 11; ++turn)
    values.push_back(chaos.draw(Twist::Kind::kMatch, 7, turn).value_or(Twist()).value);
  EXPECT_THAT(values, testing::ElementsAre(-1, -1, -1, 5, -1, -1, -1, -1, -1, 2, 2));
  EXPECT_FALSE(chaos.draw(Twist::Kind::kMatch, 8, 9) || chaos.draw(Twist::Kind::kCompletion, 7, 9));
}

TEST(Chaos, AllRanksAgreeOnWhichCollectivesSynchronise) {
  int barriers = 0;
  for (uint64_t i = 0; i < 2000; ++i) {
    const auto is_due = [&](int rank) {
      return format::Chaos{{.seed = i / 20, .rank = rank, .size = 9}}
          .draw(Twist::Kind::kSynchronized, 3, i % 20)
          .has_value();
    };
    EXPECT_EQ(is_due(0), is_due(8));
    barriers += is_due(0) ? 1 : 0;
  }
  EXPECT_THAT(barriers, testing::AllOf(testing::Gt(100), testing::Lt(1000)));
}

TEST(X86, KnowsWhichInstructionsUpdateMemoryWithoutALock) {
  const auto size_of = [](std::vector<uint8_t> bytes) { return x86::decode(bytes, 0x1000).value().updated_size; };
  EXPECT_EQ(size_of({0x48, 0x83, 0x04, 0xd6, 0x01}), 8);             // addq $1, (%rsi,%rdx,8)
  EXPECT_EQ(size_of({0xf0, 0x48, 0x83, 0x04, 0xd6, 0x01}), 0);       // The same with lock.
  EXPECT_EQ(size_of({0xfe, 0x00}), 1);                               // incb (%rax)
  EXPECT_EQ(size_of({0x66, 0x09, 0x03}), 2);                         // or %ax, (%rbx)
  EXPECT_EQ(size_of({0x83, 0x38, 0x01}), 0);                         // cmpl $1, (%rax)
  EXPECT_EQ(size_of({0x03, 0x03}), 0);                               // add (%rbx), %eax
  EXPECT_EQ(size_of({0x87, 0x03}), 0);                               // xchg %eax, (%rbx)
  const std::vector<uint8_t> indexed{0x43, 0xff, 0x44, 0xa5, 0xfc};  // incl -4(%r13,%r12,4)
  const x86::Operand operand = x86::decode(indexed, 0).value().operand.value();
  EXPECT_EQ(std::tuple(operand.base, operand.index, operand.scale, operand.displacement),
            std::tuple(13U, 12U, 4U, -4UL));
}

}  // namespace
}  // namespace mpirr::hunt
