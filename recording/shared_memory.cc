#include "recording/shared_memory.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/rank_list.h"
#include "recording/layout.h"

namespace mpirr::recording {
namespace {

std::string place_of(const RankStart& start, const SharedMapping& mapping) {
  return start.keeper.boot_id + mapping.path;
}

}  // namespace

SharedMemoryIndex::Writers SharedMemoryIndex::read_writers(const RecordedRank& rank) {
  Writers writers;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(rank.directory.parent_path(), error)) {
    if (!entry.path().filename().string().starts_with(kRankDirectoryPrefix)) continue;
    try {
      const std::optional<RankEnd> end = read_end(entry);
      if (!end || std::ranges::none_of(end->mappings, &SharedMapping::writable)) continue;
      const RankStart start = read_start(entry);
      for (const SharedMapping& mapping : end->mappings) {
        if (start.job_id == rank.start.job_id) writers.insert({place_of(start, mapping), {start.rank, mapping}});
      }
    } catch (const Error&) {
      continue;  // Damage to another rank must not keep this one from replaying.
    }
  }
  return writers;
}

std::vector<std::string> SharedMemoryIndex::find(const RecordedRank& rank) {
  if (!rank.end) return {};
  std::vector<std::string> found = rank.end->shared_memory;
  std::map<std::string, std::set<int>> peers;
  for (const SharedMapping& mapping : rank.end->mappings) {
    if (!writers_) writers_ = read_writers(rank);
    for (auto [entry, last] = writers_->equal_range(place_of(rank.start, mapping)); entry != last; ++entry) {
      const auto& [peer, theirs] = entry->second;
      if (peer != rank.start.rank && mapping.is_written_by(theirs)) peers[sharing_of(mapping)].insert(peer);
    }
  }
  for (const auto& peer : peers) {
    std::erase_if(found, [&](const std::string& seen) { return seen.starts_with(peer.first); });
    found.push_back(peer.first + name_ranks({peer.second.begin(), peer.second.end()}));
  }
  return found;
}

std::string sharing_of(const SharedMapping& mapping) { return fmt::format("shares {} with ", mapping.path); }

}  // namespace mpirr::recording
