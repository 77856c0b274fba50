// The files of a rank that are text: its manifests, its PMI transcript and its stacks.
#include "format/layout.h"
#include "format/stacks_format.h"
#include "recording/stacks.h"
#include "recording/transcript.h"
#include "tests/fuzz/target.h"

namespace mpirr::fuzz {
namespace {

using namespace format;
using namespace recording;

template <typename Manifest>
std::vector<std::string> as_seeds(const Manifest& manifest, std::string_view name) {
  write_manifest(scratch_directory(), manifest);
  return {file_bytes(scratch_directory() / name)};
}

std::vector<std::string> starts() {
  return as_seeds(RankStart{.rank = 1, .size = 2, .command = {"app", "\xff"}, .settings = {{"UCX_TLS", "tcp"}}},
                  kStartName);
}

std::vector<std::string> ends() {
  return as_seeds(RankEnd{.abort_code = 7,
                          .trace = TraceFacts{.unplaced = UnplacedEvent{9, "SIGALRM"}, .outside_files = {{"/a", {}}}},
                          .mappings = {{.path = "/dev/shm/board"}},
                          .seals = {{"rr/data", {3, "00"}}}},
                  kEndName);
}

void run_end(std::string_view input) {
  const RankEnd end = parse_end(input, "end");
  require(end.ending.status() < 256 && !end.ending.describe().empty(), "an ending is one that a process can have");
}

std::vector<std::string> transcripts() { return {"> 1 15\ncmd=barrier_in\n\n< 2 18\n    12cmd=abort;a;\n= 3 2\n"}; }

void run_transcript(std::string_view input) {
  const Transcript transcript = parse_transcript(input, "pmi");
  for (const TranscriptEntry& entry : transcript) require(entry.text().size() <= input.size(), "text is in the input");
  unanswered_request(transcript);
}

std::vector<std::string> stacks() {
  return {"stack 1 2 11 3\nframe 1a ab12 /bin/app\nframe 2b - -\nend 2\nstack 1 2 6 4\nframe 1a ab12 /bin/app\nend 2\n",
          "signal 1 14 7\nreturn 1 14 7\n"};
}

void run_stacks(std::string_view input) {
  replace_file(scratch_directory() / kStacksName, input);
  last_crash(read_stacks(scratch_directory() / kStacksName));
  read_outside_signals(scratch_directory() / kStacksName);
}

const Registration kStart({"start", starts, [](std::string_view input) { parse_start(input, "start"); }});
const Registration kEnd({"end", ends, run_end});
const Registration kTranscript({"transcript", transcripts, run_transcript});
const Registration kStacks({"stacks", stacks, run_stacks});

}  // namespace
}  // namespace mpirr::fuzz
