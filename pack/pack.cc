#include "pack/pack.h"

#include "analysis/diagnosis.h"
#include "base/error.h"
#include "base/janitor.h"
#include "base/quantities.h"
#include "base/rank_list.h"
#include "base/text.h"
#include "pack/compression.h"
#include "pack/contents.h"
#include "pack/unpacked.h"

namespace mpirr::pack {
namespace {

// Beside the ranks' directories, for people: the job and its hosts, and what `why` said of the whole recording.
constexpr std::string_view kAboutName = "about.txt";
constexpr std::string_view kWhyName = "why.txt";
constexpr uint64_t kWhySizeLimit = 16 << 20;
constexpr std::string_view kAboutOpening = "A recording of an MPI job. Replaying it runs its code.\n\n";

// Its first file is about.txt.
bool is_pack(const fs::path& path) { return contains(Decompressor(path).read(), kAboutOpening); }

std::string listed(const std::set<std::string>& items) { return join({items.begin(), items.end()}, ", "); }

// "bug" for bug.tar.zst: the directory that tar makes of it.
fs::path top_directory(const fs::path& output) {
  fs::path name = output.filename();
  while (name.extension() == ".zst" || name.extension() == ".tar" || name.extension() == ".tzst") name = name.stem();
  return name.empty() || name.native().starts_with('.') ? "recording" : name;
}

fs::path packed_why_path(const recording::Recording& recording) {
  return recording.rank(recording.ranks().front()).directory.parent_path() / kWhyName;
}

std::string why_text(const recording::Recording& recording, const fs::path& name) {
  try {
    // A pack of some ranks knows less than the report that it came with.
    if (fs::exists(packed_why_path(recording))) return read_file(packed_why_path(recording), kWhySizeLimit);
    return analysis::diagnosis_text(analysis::diagnose(recording, name));
  } catch (const Error& error) {
    // Damage to one rank must not keep the others from being packed.
    say("warning: the pack lacks the report of mpirr why: {}", error.what());
    return fmt::format("mpirr why failed: {}\n", printable(error.what()));
  }
}

std::string about_text(const recording::RankStart& job, const PackRequest& request, const Contents& contents) {
  std::string text(kAboutOpening);
  const auto add = [&](std::string_view label, std::string_view value) {
    if (!value.empty()) text += fmt::format("{:<10}{}\n", label, printable(value));
  };
  add("command", shell_command(job.command));
  add("in", job.directory);
  add("recorder", fmt::format("mpirr {}, launcher {}", job.mpirr_version, job.launcher));
  add("packed", fmt::format("{} of {}", name_ranks(request.ranks), job.size));
  for (const auto& [machine, ranks] : contents.machines)
    add("host", fmt::format("{} ({})", machine, name_ranks(ranks)));
  add("left out", listed(contents.secrets));
  add("missing", listed(contents.missing));
  add("try", shell_command({"mpirr", "info", request.output.filename()}));
  return text;
}

void report(const PackRequest& request, int job_size, const Contents& contents, const ArchiveTotals& totals) {
  say("packed {} into {} ({})", name_ranks(request.ranks), shell_quote(request.output.string()),
      format_size(totals.bytes));
  say("it holds the program, its inputs, its environment and data from its memory; share it as you would those");
  if (!contents.secrets.empty()) say("left out of the journal's environment: {}", listed(contents.secrets));
  if (contents.has_traces && !request.keep_secrets) {
    say("an rr trace holds the whole environment, secrets too; --engine calls leaves the traces out");
  }
  if (!contents.missing.empty()) {
    say("warning: gone or changed since the recording, so not packed: {}", listed(contents.missing));
  }
  if (!contents.dataless.empty() && std::ssize(request.ranks) < job_size) {
    say("warning: data is missing for {}, and a rerun needs all {} ranks; pack them all, or a rank that has its data",
        name_ranks(contents.dataless), job_size);
  }
  if (totals.unpacked_bytes > kMostUnpackedBytes || contents.members.size() > kMostUnpackedFiles / 2) {
    say("it may be too large for mpirr to open; unpack it with tar, and name the directory");
  }
}

}  // namespace

void write_pack(const recording::Recording& recording, const PackRequest& request) {
  OutputFile output(request.output, {"pack", 0600, is_pack});
  const TemporaryDirectory scratch;
  Contents contents = gather_contents(recording, request, scratch.path());
  for (const auto& [name, text] : {std::pair(kWhyName, why_text(recording, request.output.filename())),
                                   std::pair(kAboutName, about_text(recording.job(), request, contents))}) {
    replace_file(scratch.path() / name, text);
    contents.members.insert(contents.members.begin(), {name, scratch.path() / name});
  }
  const fs::path top = top_directory(request.output);
  for (Member& member : contents.members) member.name = top / member.name;
  report(request, recording.job().size, contents, write_archive(output, contents.members));
}

std::string packed_report(const recording::Recording& recording) {
  if (std::ssize(recording.ranks()) == recording.job().size) return "";
  const fs::path path = packed_why_path(recording);
  if (!fs::exists(path)) return "";
  std::string text = "\nWhen this was packed, the whole recording showed:\n";
  const std::string report = read_file(path, kWhySizeLimit);
  for (const std::string_view line : split(report, '\n')) text += fmt::format("  {}\n", printable(line));
  return text;
}

}  // namespace mpirr::pack
