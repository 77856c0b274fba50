// The names of the files in a recording. docs/format.md describes their content.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace mpirr::format {

inline constexpr int kFormatVersion = 2;

// In the job's directory.
inline constexpr std::string_view kJobClaimName = "job";
inline constexpr std::string_view kTimeoutMarkName = "timeout";  // Some rank's time is up.
inline constexpr std::string_view kRankDirectoryPrefix = "rank-";

// A recording made without -o has a name that starts so.
inline constexpr std::string_view kDefaultDirectoryPrefix = "mpirr-";

// In a rank's directory.
inline constexpr std::string_view kStartName = "start.json";
inline constexpr std::string_view kEndName = "end.json";
inline constexpr std::string_view kJournalName = "journal";
inline constexpr std::string_view kDataName = "data";      // The payloads of the journal's calls.
inline constexpr std::string_view kInputsName = "inputs";  // Those of its inputs. Neither need exist if it has none.
// In place of a journal that could not be started: the reason, or nothing if there was no room for that either.
inline constexpr std::string_view kNoJournalName = "no-journal";
inline constexpr std::string_view kTranscriptName = "pmi";
inline constexpr std::string_view kStdoutName = "stdout";
// What the MPI library printed into standard output: for each piece, the least offset that it can have there (a number,
// as in the journal) and its text. It takes no more once it has reached the limit.
inline constexpr std::string_view kLibraryTextName = "library-text";
inline constexpr uint64_t kMostLibraryText = 16 << 20;
inline constexpr std::string_view kTraceName = "rr";
inline constexpr std::string_view kPulseName = "pulse";
// A line "DEVICE INODE OFFSET LENGTH w|r NAME" for each of the first 1000 shared mappings, of a file or a System V
// segment, that the program itself has made.
inline constexpr std::string_view kMappingsName = "mappings";

inline std::string beside_journal(const std::string& journal_path, std::string_view name) {
  return journal_path.substr(0, journal_path.rfind('/') + 1) += name;
}

}  // namespace mpirr::format
