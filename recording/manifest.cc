#include "recording/manifest.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/rank_list.h"
#include "base/text.h"
#include "format/layout.h"

namespace mpirr::recording {
namespace {

using Json = nlohmann::json;

// Room for the longest command line that Linux accepts.
constexpr uint64_t kManifestSizeLimit = 32U << 20U;
constexpr int kManifestDepthLimit = 8;

constexpr std::array<std::string_view, 3> kEngineNames{"rr", "calls", "order"};
constexpr std::array<std::string_view, 5> kEndedByNames{"itself", "launcher", "timeout", "size-limit", "lost-rr"};

const auto& names_of(Engine /*tag*/) { return kEngineNames; }
const auto& names_of(EndedBy /*tag*/) { return kEndedByNames; }

// One list of fields per type serves both writing and reading. A member's name is its key, and so part of the format.
#define MPIRR_FIELD(name) visit(#name, value.name);
// NOLINTNEXTLINE(bugprone-macro-parentheses): `Type` is one.
#define MPIRR_FIELDS(Type, ...) \
  void fields(Type& value, auto visit) { NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(MPIRR_FIELD, __VA_ARGS__)) }

MPIRR_FIELDS(ProcessIdentity, boot_id, pid, start_ticks)
MPIRR_FIELDS(Ending, exit_code, signal)
MPIRR_FIELDS(Seal, size, checksum)
MPIRR_FIELDS(UnplacedEvent, event, what, is_lack_of_room)
MPIRR_FIELDS(TraceFacts, rr_version, counters, problem, pid, exec_event, last_event, unplaced, unplaced_is_final_kill,
             longest_gap_ns, outside_files)
MPIRR_FIELDS(SharedMapping, path, device, inode, offset, size, writable)
MPIRR_FIELDS(RankStart, mpirr_version, job_id, rank, size, engine, launcher, protocol, command, directory, host, kernel,
             cpu, time_ns, terminal, output, settings, notes_outputs, front, keeper)
MPIRR_FIELDS(RankEnd, ending, wrapper_ending, ended_by, abort_code, time_ns, cpu_time_ns, output_is_whole, has_journal,
             trace, shared_memory, mappings, notes, seals)

template <typename T>
concept IsOptional = std::same_as<T, std::optional<typename T::value_type>>;
template <typename T>
concept IsMap = std::same_as<T, std::map<std::string, typename T::mapped_type>>;
template <typename T>
concept IsList = std::same_as<T, std::vector<typename T::value_type>>;

template <typename T>
Json to_manifest(T value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else if constexpr (std::is_enum_v<T>) {
    return names_of(value).at(static_cast<size_t>(value));
  } else if constexpr (std::same_as<T, std::string>) {
    // Paths and arguments are any bytes, while a JSON string is Unicode.
    return is_utf8(value) ? Json(value) : Json(std::vector<uint8_t>(value.begin(), value.end()));
  } else if constexpr (IsOptional<T>) {
    return value ? to_manifest(*value) : Json();
  } else if constexpr (IsList<T>) {
    Json list = Json::array();
    for (auto& item : value) list.push_back(to_manifest(item));
    return list;
  } else {
    Json object = Json::object();
    const auto add = [&](const std::string& key, auto& item) { object[key] = to_manifest(item); };
    if constexpr (IsMap<T>) {
      for (auto& [key, item] : value) add(key, item);
    } else {
      fields(value, add);
    }
    return object;
  }
}

template <typename T>
void from_manifest(const Json& json, T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    if (json.is_number_float()) throw Error("a number is not whole");
    json.get_to(value);
  } else if constexpr (std::is_enum_v<T>) {
    const auto& names = names_of(value);
    const auto name = std::ranges::find(names, json.get<std::string>());
    if (name == names.end()) throw Error("{} is unknown", json.dump());
    value = static_cast<T>(name - names.begin());
  } else if constexpr (std::same_as<T, std::string>) {
    if (!json.is_array()) return void(json.get_to(value));
    for (const Json& byte : json) {
      uint8_t code = 0;
      from_manifest(byte, code);
      value += static_cast<char>(code);
    }
  } else if constexpr (IsOptional<T>) {
    if (!json.is_null()) from_manifest(json, value.emplace(typename T::value_type{}));
  } else if constexpr (IsList<T>) {
    for (const Json& item : json) from_manifest(item, value.emplace_back());
  } else if constexpr (IsMap<T>) {
    for (const auto& item : json.items()) from_manifest(item.value(), value[item.key()]);
  } else {
    // A field that a later version adds is absent from older recordings, and keeps its default.
    fields(value, [&](const char* key, auto& item) {
      if (json.contains(key)) from_manifest(json[key], item);
    });
  }
}

template <typename Manifest>
void write_envelope(const fs::path& path, const Manifest& manifest) {
  const Json content = to_manifest(manifest);
  const Json envelope{
      {"format", format::kFormatVersion}, {"checksum", checksum_of(content.dump())}, {"content", content}};
  replace_file(path, envelope.dump(1) + "\n");
}

bool limit_depth(int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
  if (depth > kManifestDepthLimit) throw Error("it is nested too deeply");
  return true;
}

template <typename Manifest>
Manifest parse_envelope(std::string_view text, const std::string& name) {
  int format = 0;
  try {
    const Json envelope = Json::parse(text, limit_depth);
    from_manifest(envelope.at("format"), format);
    if (format < 1) throw Error("there is no format {}", format);
    if (format <= format::kFormatVersion) {
      const Json& content = envelope.at("content");
      if (envelope.at("checksum") != checksum_of(content.dump())) throw Error("its checksum does not match");
      Manifest manifest;
      from_manifest(content, manifest);
      return manifest;
    }
  } catch (const Json::parse_error& error) {
    throw Error("{} is damaged at offset {}: it is not JSON; copy it again", name, error.byte - 1);
  } catch (const std::exception& error) {
    throw Error("{} is damaged between offsets 0 and {}: {}; copy it again", name, text.size(), error.what());
  }
  throw Error("{} has format {}, and this mpirr reads up to format {}; use a newer mpirr", name, format,
              format::kFormatVersion);
}

}  // namespace

std::string_view engine_name(Engine engine) { return kEngineNames.at(static_cast<size_t>(engine)); }

Engine parse_engine(std::string_view name) {
  for (const Engine engine : kEngines) {
    if (name == engine_name(engine)) return engine;
  }
  throw Error("there is no engine '{}'; choose rr, calls or order", name);
}

std::string_view ended_by_name(EndedBy ended_by) { return kEndedByNames.at(static_cast<size_t>(ended_by)); }

void write_manifest(const fs::path& rank_directory, const RankStart& start) {
  write_envelope(rank_directory / format::kStartName, start);
}

void write_manifest(const fs::path& rank_directory, const RankEnd& end) {
  write_envelope(rank_directory / format::kEndName, end);
}

RankStart parse_start(std::string_view text, const std::string& name) {
  auto start = parse_envelope<RankStart>(text, name);
  if (start.rank < 0 || start.rank >= start.size || start.size > kMaxRanks) {
    throw Error("{} is damaged: it is for rank {} of {}, and the limit is {} ranks", name, start.rank, start.size,
                kMaxRanks);
  }
  if (start.command.empty() || start.time_ns < 0) throw Error("{} is damaged: it lacks a command or a time", name);
  return start;
}

RankEnd parse_end(std::string_view text, const std::string& name) {
  auto end = parse_envelope<RankEnd>(text, name);
  const auto [exit_code, signal] = end.ending;
  if (exit_code < 0 || exit_code > 255 || signal < 0 || signal >= NSIG || end.time_ns < 0 || end.cpu_time_ns < 0) {
    throw Error("{} is damaged: no process ends so", name);
  }
  for (const auto& [file, seal] : end.seals) {
    if (file.starts_with('/') || std::ranges::count(split(file, '/'), "..") > 0) {
      throw Error("{} is damaged: it names {}, outside the recording", name, file);
    }
  }
  return end;
}

RankStart read_start(const fs::path& rank_directory) {
  const fs::path path = rank_directory / format::kStartName;
  return parse_start(read_file(path, kManifestSizeLimit), path);
}

std::optional<RankEnd> read_end(const fs::path& rank_directory) {
  const fs::path path = rank_directory / format::kEndName;
  if (!fs::exists(path)) return std::nullopt;
  return parse_end(read_file(path, kManifestSizeLimit), path);
}

}  // namespace mpirr::recording
