#include <gmock/gmock.h>

#include "pmi_proxy/relay.h"
#include "pmi_proxy/server.h"
#include "pmi_proxy/vocabulary.h"
#include "tests/unit/expect_error.h"

namespace mpirr::pmi {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Sender = recording::TranscriptEntry::From;

constexpr const char* kAskNodeMap = "cmd=get kvsname=job key=PMI_process_mapping\n";

Relay relay_into(recording::Transcript& transcript, std::optional<std::string> node_map) {
  return {std::move(node_map), [&](Sender from, const std::string& message) {
            transcript.push_back({from, 0, message});
          }};
}

// Requests and replies take turns.
Server server_of(const std::vector<std::string>& messages) {
  recording::Transcript transcript;
  for (const std::string& message : messages)
    transcript.push_back({transcript.size() % 2 == 0 ? Sender::Rank : Sender::Launcher, 0, message});
  return {transcript, [](const Message&, const std::vector<Message>&) {}};
}

Server::Stop stop_of(const Server& server) {
  return server.stop().value_or(Server::Stop{Server::Stop::Reason::Abort, "none"});
}

TEST(PmiRelay, AnswersForTheNodeMapOnlyIfIsolated) {
  recording::Transcript transcript;
  const Outgoing isolated = relay_into(transcript, isolated_node_map(3)).from_rank(kAskNodeMap);
  EXPECT_THAT(isolated.to_launcher, IsEmpty());
  EXPECT_THAT(isolated.to_rank, ElementsAre("cmd=get_result rc=0 msg=success value=(vector,(0,3,1))\n"));
  EXPECT_EQ(transcript.at(1).from, Sender::Proxy);
  EXPECT_THAT(relay_into(transcript, std::nullopt).from_rank(kAskNodeMap).to_launcher, ElementsAre(kAskNodeMap));
}

TEST(PmiRelay, SendsEachRequestInOneWrite) {
  recording::Transcript transcript;
  Relay relay = relay_into(transcript, std::nullopt);
  EXPECT_THAT(relay.from_rank("cmd=get_").to_launcher, IsEmpty());
  EXPECT_THAT(relay.from_rank("maxes\ncmd=barrier_in\ncmd=").to_launcher,
              ElementsAre("cmd=get_maxes\n", "cmd=barrier_in\n"));
}

TEST(PmiRelay, HoldsBackAnAbort) {
  recording::Transcript transcript;
  Relay relay = relay_into(transcript, std::nullopt);
  const Outgoing outgoing = relay.from_rank("cmd=abort exitcode=7\n");
  EXPECT_TRUE(outgoing.is_last && outgoing.to_launcher.empty() && relay.held_abort());
  EXPECT_EQ(recording::unanswered_request(transcript), nullptr);
}

TEST(PmiRelay, PassesOnWhatItCannotDecode) {
  recording::Transcript transcript;
  Relay relay = relay_into(transcript, std::nullopt);
  EXPECT_THAT(relay.from_rank("dialect\nand more").to_launcher, ElementsAre("dialect\nand more"));
  EXPECT_THAT(relay.from_launcher("half a repl").to_rank, ElementsAre("half a repl"));
  EXPECT_THAT(relay.fault().value_or(""), HasSubstr("dialect"));
}

TEST(PmiServer, GivesTheLiveValueOfTheRanksOwnKeyAndMissesTheTopologyFile) {
  Server server = server_of({"cmd=put key=mine value=old\n", "cmd=put_result rc=0\n", "cmd=get key=mine\n",
                             "cmd=get_result rc=0 value=old\n", "cmd=get key=PMI_hwloc_xmlfile\n",
                             "cmd=get_result rc=0 value=/tmp/gone\n"});
  EXPECT_THAT(server.from_rank("cmd=put key=mine value=new\ncmd=get key=mine\ncmd=get key=PMI_hwloc_xmlfile\n").to_rank,
              ElementsAre("cmd=put_result rc=0\n", HasSubstr("value=new"), HasSubstr("rc=-1")));
}

TEST(PmiServer, EchoesTheLiveThreadOfPmi2) {
  const Message request(Wire::Pmi2, {{"cmd", "kvs-fence"}, {"thrid", "0x1"}});
  Server server = server_of({request.bytes(), request.with("cmd", "kvs-fence-response").bytes()});
  EXPECT_THAT(server.from_rank(request.with("thrid", "0x22").bytes()).to_rank,
              ElementsAre(HasSubstr("response;thrid=0x22;")));
}

TEST(PmiServer, ReportsADepartureAsExpectedVersusFound) {
  Server server = server_of({"cmd=get key=a\n", "cmd=get_result value=1\n"});
  EXPECT_TRUE(server.from_rank("cmd=get key=b\n").is_last);
  EXPECT_THAT(stop_of(server).text, HasSubstr("expected 'cmd=get key=a', found 'cmd=get key=b'"));
}

TEST(PmiServer, NamesTheRequestThatWasNeverAnswered) {
  Server server = server_of({"cmd=barrier_in\n"});
  EXPECT_THAT(server.from_rank("cmd=barrier_in\n").to_rank, IsEmpty());
  EXPECT_EQ(stop_of(server).reason, Server::Stop::Reason::NeverAnswered);
}

TEST(Transcript, ACutEntryIsDroppedAndDamageIsLocated) {
  const std::string first = "> 5 6\ncmd=a\n\n";
  for (const char* cut : {"", "< 7", "< 7 6\ncmd"}) {
    EXPECT_THAT(recording::parse_transcript(first + cut, "pmi"),
                ElementsAre(recording::TranscriptEntry{Sender::Rank, 5, "cmd=a\n"}));
  }
  EXPECT_THAT([&] { recording::parse_transcript(first + "? 7 6\n", "pmi"); },
              fails_with("pmi is damaged at offset 13"));
}

}  // namespace
}  // namespace mpirr::pmi
