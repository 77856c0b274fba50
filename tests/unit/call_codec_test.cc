#include "format/call_codec.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace mpirr::format {
namespace {

Members members_from(const std::vector<int>& world_ranks) {
  Members members;
  for (const int rank : world_ranks) members.push_back(rank);
  return members;
}

// Every field is set, and the requests make it outgrow the encoder's own buffer.
struct FullCall {
  FullCall() { encoder.head(head).outcome(outcome); }

  CallHead head{.function = "MPI_Isendrecv_c",
                .kind = CallKind::kSendReceive,
                .form = CallForm::kNonblocking,
                .send_mode = SendMode::kPartitioned,
                .reduction = Reduction::kNoOp,
                .communicator = 300,
                .send = Envelope{kProcNull, INT32_MAX, uint64_t{1} << 40},
                .receive = Envelope{kAnySource, kAnyTag, 8},
                .root = kIsRoot,
                .bytes = 0,
                .abort_code = -1,
                .other_arguments = UINT32_MAX,
                .requests = std::vector<RequestId>(200, 70000)};
  CallOutcome outcome{.error = 15,
                      .failed_poll = true,
                      .matched = Envelope{3, 7, 4},
                      .new_request = 9,
                      .completions = {{1, Envelope{0, 0, 0}, false}, {2, std::nullopt, true}},
                      .new_communicators = {{.id = 3,
                                             .parent = kWorld,
                                             .rank = 1,
                                             .local = members_from({4, 2, 0, 9}),
                                             .remote = members_from({Members::kOutsider})}},
                      .handled_on = kNoCommunicator,
                      .unsupported = "MPI_Comm_spawn"};
  CallEncoder encoder;
};

std::pair<CallHead, CallOutcome> decode_both(Bytes bytes) {
  std::pair<CallHead, CallOutcome> call;
  FieldDecoder fields(bytes);
  decode(fields, call.first);
  decode(fields, call.second);
  return call;
}

TEST(CallCodec, KeepsEveryField) {
  const FullCall call;
  const auto [head, outcome] = decode_both(call.encoder.bytes());
  EXPECT_TRUE(head == call.head);
  EXPECT_TRUE(outcome == call.outcome);
}

TEST(CallCodec, RefusesEveryTruncation) {
  const FullCall call;
  for (size_t size = 0; size < call.encoder.bytes().size(); ++size) {
    EXPECT_THROW(decode_both(call.encoder.bytes().first(size)), Error) << size;
  }
}

TEST(CallCodec, WritesTheDocumentedBytes) {
  CallEncoder encoder;
  encoder
      .head({.function = "MPI_Recv", .kind = CallKind::kReceive, .communicator = kWorld, .receive = Envelope{-1, 7, 8}})
      .outcome({.matched = Envelope{1, 7, 4}});
  EXPECT_EQ(to_hexadecimal(encoder.bytes()), "084d50495f5265637605000501010e0802020e04");
}

TEST(Members, MapRanksBothWays) {
  EXPECT_TRUE(rc::check([] {
    const auto world_ranks = *rc::gen::unique<std::vector<int>>(rc::gen::resize(100, rc::gen::inRange(0, 1000)));
    const Members members = members_from(world_ranks);
    RC_ASSERT(members.size() == static_cast<int>(world_ranks.size()));
    for (int rank = 0; rank < members.size(); ++rank) {
      RC_ASSERT(members.world_rank(rank) == world_ranks[rank]);
      RC_ASSERT(members.rank_of(world_ranks[rank]).value_or(-1) == rank);
    }
    RC_ASSERT(!members.rank_of(1000).has_value());
  }));
}

}  // namespace
}  // namespace mpirr::format
