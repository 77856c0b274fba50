#include <gmock/gmock.h>

#include "pmi_proxy/codec.h"
#include "tests/unit/expect_error.h"
#include "tests/unit/property.h"

namespace mpirr::pmi {
namespace {

std::string pick_text(const std::string& alphabet) {
  return *rc::gen::nonEmpty(rc::gen::container<std::string>(rc::gen::elementOf(alphabet)));
}

Message pick_message() {
  Fields fields{{"cmd", pick_text("abc_-")}};
  for (int count = *rc::gen::inRange(0, 5); count > 0; --count)
    fields.emplace_back(pick_text("keyrc_"), pick_text("09af=(,)#$"));
  return {*rc::gen::inRange(0, 2) == 0 ? Wire::Pmi1 : Wire::Pmi2, fields};
}

struct Decoded {
  std::vector<std::string> messages;
  bool failed = false;
  std::string rest;

  bool operator==(const Decoded&) const = default;
};

// Feeds `bytes` in pieces of random sizes up to `largest_piece`.
Decoded decode_in_pieces(std::string_view bytes, size_t largest_piece) {
  Decoded decoded;
  Decoder decoder;
  while (!bytes.empty()) {
    const size_t size = largest_piece == SIZE_MAX
                            ? bytes.size()
                            : std::min(*rc::gen::inRange<size_t>(1, largest_piece + 1), bytes.size());
    decoder.feed(bytes.substr(0, size));
    bytes.remove_prefix(size);
    try {
      while (const auto message = decoder.next()) decoded.messages.push_back(message->bytes());
    } catch (const Error&) {
      decoded.failed = true;
    }
  }
  decoded.rest = decoder.take_rest();
  return decoded;
}

TEST(PmiCodec, FieldsSurviveEncoding) {
  expect_property(300, [] {
    const Message message = pick_message();
    const Message decoded = Message::decode(message.bytes());
    RC_ASSERT(decoded.fields() == message.fields() && decoded.wire() == message.wire());
  });
}

TEST(PmiCodec, AnySplitOfTheBytesGivesTheSameMessages) {
  expect_property(300, [] {
    Decoded expected;
    std::string stream;
    for (int count = *rc::gen::inRange(1, 8); count > 0; --count)
      stream += expected.messages.emplace_back(pick_message().bytes());
    RC_ASSERT(decode_in_pieces(stream, 1) == expected);
    RC_ASSERT(decode_in_pieces(stream, 40) == expected);
  });
}

TEST(PmiCodec, MalformedBytesFailAlikeInAnySplitAndNoneIsLost) {
  expect_property(300, [] {
    std::string stream = pick_message().bytes() + pick_message().bytes();
    stream.insert(*rc::gen::inRange<size_t>(0, stream.size()), pick_text({"\n; =0m\0\xff", 8}));
    const Decoded whole = decode_in_pieces(stream, SIZE_MAX);
    RC_ASSERT(decode_in_pieces(stream, 7) == whole);
    std::string again;
    for (const std::string& message : whole.messages) again += message;
    RC_ASSERT(again + whole.rest == stream);
  });
}

TEST(PmiCodec, AnOverlongLineFailsInAnySplit) {
  expect_property(300, [] {
    const size_t size = kMessageSizeLimit + *rc::gen::inRange(-2, 3);
    const std::string line = "cmd=put value=" + std::string(size - 15, 'f') + "\n";
    RC_ASSERT(decode_in_pieces(line, 50'000).failed == (size > kMessageSizeLimit));
  });
}

TEST(PmiCodec, ErrorsShowTheOffendingBytes) {
  EXPECT_THAT([] { Message::decode("hello\x1b there\n"); }, fails_with("no command: hello\\x1b there"));
  EXPECT_THAT([] { Message::decode("12x456cmd=a;"); }, fails_with("no length: 12x456"));
  EXPECT_THAT([] { Message::decode("999999cmd=a;"); }, fails_with("longer than 65536"));
}

TEST(PmiCodec, ReadsWhatRealLaunchersAndLibrariesSend) {
  EXPECT_EQ(Message::decode("cmd=get_result rc=0 msg=success value=(vector,(0,1,1))\n").get("value"),
            "(vector,(0,1,1))");
  EXPECT_EQ(Message::decode("cmd=abort exitcode=7 message=called MPI_Abort\n").get("message"), "called MPI_Abort");
  EXPECT_EQ(Message::decode("    23cmd=fullinit;pmirank=1;").get("pmirank"), "1");
  EXPECT_EQ(Message::decode("28    cmd=kvs-fence-response;rc=0;").command(), "kvs-fence-response");
  EXPECT_EQ(Message::decode("mcmd=spawn\nnprocs=2\narg1=a b\nendcmd\n").get("arg1"), "a b");
}

}  // namespace
}  // namespace mpirr::pmi
