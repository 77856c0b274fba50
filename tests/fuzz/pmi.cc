// The PMI decoder and the two machines built on it.
#include "base/text.h"
#include "pmi_proxy/relay.h"
#include "pmi_proxy/server.h"
#include "pmi_proxy/vocabulary.h"
#include "tests/fuzz/target.h"

namespace mpirr::fuzz {
namespace {

using From = recording::TranscriptEntry::From;

std::vector<std::string> conversations() {
  const auto pmi2 = [](pmi::Fields fields) { return pmi::Message(pmi::Wire::Pmi2, std::move(fields)).bytes(); };
  return {
      "cmd=init pmi_version=1 pmi_subversion=1\ncmd=response_to_init rc=0\n"
      "cmd=put kvsname=job key=card value=a b\ncmd=put_result rc=0\n"
      "cmd=get kvsname=job key=card\ncmd=get_result rc=0 value=old\n"
      "cmd=get kvsname=job key=PMI_process_mapping\ncmd=get_result rc=0 value=(vector,(0,1,2))\n"
      "cmd=get kvsname=job key=PMI_hwloc_xmlfile\ncmd=get_result rc=0 value=/tmp/x\n"
      "cmd=finalize\ncmd=finalize_ack\n",
      "mcmd=spawn\nnprocs=2\nendcmd\ncmd=spawn_result rc=0\ncmd=abort exitcode=7\n",
      pmi2({{"cmd", "kvs-put"}, {"key", "card"}, {"value", "x"}}) + pmi2({{"cmd", "kvs-put-response"}, {"rc", "0"}}) +
          pmi2({{"cmd", "kvs-get"}, {"thrid", "0x1"}, {"key", "card"}}) +
          pmi2({{"cmd", "kvs-get-response"}, {"thrid", "0x2"}, {"found", "TRUE"}}) +
          pmi2({{"cmd", "info-getjobattr"}, {"key", "PMI_process_mapping"}}) +
          pmi2({{"cmd", "info-getjobattr-response"}}) + pmi2({{"cmd", "abort"}, {"isworld", "TRUE"}}),
  };
}

std::vector<pmi::Message> decode_in_pieces(std::string_view input, size_t piece) {
  pmi::Decoder decoder;
  std::vector<pmi::Message> messages;
  for (size_t offset = 0; offset < input.size(); offset += piece) {
    decoder.feed(input.substr(offset, piece));
    while (auto message = decoder.next()) messages.push_back(*message);
  }
  std::string bytes;
  for (const pmi::Message& message : messages) bytes += message.bytes();
  require(bytes + decoder.take_rest() == input, "the decoder keeps every byte");
  return messages;
}

void run_decoder(std::string_view input) {
  const std::vector<pmi::Message> messages = decode_in_pieces(input, input.size());
  require(decode_in_pieces(input, 3).size() == messages.size(), "messages do not depend on how their bytes arrive");
  for (const pmi::Message& message : messages) require(!contains(message.describe(), "\n"), "a description is a line");
}

void run_relay(std::string_view input) {
  pmi::Relay relay(pmi::isolated_node_map(2), [](From /*from*/, const std::string& /*message*/) {});
  const std::string passed = join(relay.from_launcher(input).to_rank, "");
  require(relay.fault() ? passed == input : input.starts_with(passed), "the launcher's bytes pass unchanged");
  relay.from_rank(input.substr(0, input.size() / 2));
  relay.from_rank(input.substr(input.size() / 2));
}

// The messages are taken as requests and replies in turn. The rank repeats the requests, and then says anything.
void run_server(std::string_view input) {
  recording::Transcript transcript;
  std::string requests;
  for (const pmi::Message& message : decode_in_pieces(input, input.size())) {
    transcript.push_back({transcript.size() % 2 == 0 ? From::Rank : From::Launcher, 0, message.bytes()});
    if (transcript.back().is_request()) requests += message.bytes();
  }
  for (const std::string_view asked : {std::string_view(requests), input}) {
    pmi::Server(transcript, [](const pmi::Message& /*request*/, const auto& /*replies*/) {}).from_rank(asked);
  }
}

const Registration kDecoder({"pmi-decoder", conversations, run_decoder});
const Registration kRelay({"pmi-relay", conversations, run_relay});
const Registration kServer({"pmi-server", conversations, run_server});

}  // namespace
}  // namespace mpirr::fuzz
