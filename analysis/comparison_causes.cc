#include <fmt/format.h>

#include "analysis/comparison.h"
#include "base/text.h"
#include "format/input_head.h"
#include "format/journal_checksum.h"
#include "format/journal_outputs.h"
#include "format/type_signature.h"

namespace mpirr::analysis {
namespace {

constexpr size_t kMostCausesOfOneKind = 3;

// Something that a rank was given.
struct Given {
  uint64_t value = 0;
  uint64_t call = 0;
  SiteId site = 0;
  int64_t shown = 0;
};
// By thread, and by site or name.
template <typename Key>
using Givens = std::map<std::pair<uint32_t, Key>, std::vector<Given>>;

template <typename Key>
struct Contrast {
  Key key;
  Given one;
  Given other;
  bool is_permutation = true;  // The same were given, in another order.
  uint64_t last_call = 0;
};

// The first difference in each series.
template <typename Key>
std::vector<Contrast<Key>> contrast(const Givens<Key>& one, const Givens<Key>& other) {
  std::vector<Contrast<Key>> all;
  for (const auto& [key, series] : one) {
    const auto counterpart = other.find(key);
    std::optional<Contrast<Key>> found;
    uint64_t balance = 0;
    for (size_t i = 0; counterpart != other.end() && i < std::min(series.size(), counterpart->second.size()); ++i) {
      const Given& second = counterpart->second[i];
      if (series[i].value == second.value) continue;
      if (!found) found = {key.second, series[i], second};
      balance +=
          format::checksum(format::bytes_of(series[i].value), 0) - format::checksum(format::bytes_of(second.value), 0);
      found->is_permutation = balance == 0;
      found->last_call = second.call;
    }
    if (found) all.push_back(*found);
  }
  // One that only reordered is the less likely, the longer the runs went on alike.
  std::ranges::sort(all, {}, [](const Contrast<Key>& each) {
    return std::pair(each.is_permutation, each.is_permutation ? UINT64_MAX - each.last_call : each.other.call);
  });
  return all;
}

Givens<uint64_t> read_orders(const RunPlace& place) {
  Givens<uint64_t> orders;
  const History& history = place.run->history;
  std::unordered_map<uint64_t, Event> open;
  for (History::Cursor cursor(history, *place.rank); cursor.index() < place.index; cursor.advance()) {
    const Event& event = *cursor.get();
    Event chosen = event;
    if (event.kind != Event::Kind::kDone) {
      if (!event.is(Event::kBlocks)) open.emplace(cursor.index(), event);
    } else if (const auto begun = open.extract(event.digest)) {
      chosen = begun.mapped();
    }
    if ((!event.is(Event::kAnySource) && !event.is(Event::kAnyTag) && !event.is(Event::kIsChosen)) || chosen.peer < 0)
      continue;
    orders[{event.thread, history.sites.key(event.site)}].push_back(
        {static_cast<uint64_t>(chosen.peer) << 32 | static_cast<uint32_t>(chosen.tag), event.call, event.site});
  }
  return orders;
}

struct Inputs {
  Inputs(const RunPlace& place, symbols::SourceResolver& resolver)
      : rank(place.run->recording->rank(place.rank->rank)), journal(rank, resolver) {
    uint64_t call = 0;
    for (format::RecordCursor records(journal.reader()); const format::JournalRecord* record = records.next();) {
      if (record->kind == format::RecordKind::kCall && (call = record->stamp.number) >= place.call) break;
      if (record->kind == format::RecordKind::kInput && record->thread != format::kOutputOrdinal) add(*record, call);
    }
    for (format::CallReader calls(journal.reader()); const format::CallRecord* made = calls.next();) {
      if (made->number >= place.call) break;
      if (made->function == "MPI_Wtime") has_wtime = true;
      if (made->choice.empty() && made->details.choice_digest == 0) continue;
      const SiteId site = place.run->history.sites.add(journal, made->function, made->site);
      const bool is_one_number =
          made->choice.size() <= sizeof(uint64_t) && made->details.received_type < format::kBasicTypes.size();
      uint64_t value = format::checksum(format::text_bytes(made->choice), made->details.choice_digest);
      if (is_one_number && !made->choice.empty()) std::memcpy(&(value = 0), made->choice.data(), made->choice.size());
      results[{made->thread, place.run->history.sites.key(site)}].push_back(
          {value, made->number, site,
           is_one_number && !made->choice.empty() ? static_cast<int64_t>(made->details.received_type) : 0});
    }
  }

  void add(const format::JournalRecord& record, uint64_t call) {
    using enum format::InputKind;
    const format::RecordedInput input = format::decode_input(record.head);
    // Where the heap lies, what the system calls a file, and the like, are for a replay.
    if (input.kind == kThread || input.kind == kSignal || input.function == "heap" || input.function == "block size")
      return;
    const bool is_content = input.kind == kRandom || input.kind == kRead;
    const bool only_failure_counts = input.kind == kOpen || input.kind == kLookUp || input.kind == kChange;
    const uint64_t value =
        only_failure_counts ? input.error
                            : format::checksum(format::text_bytes(input.data), input.result + record.payload.checksum);
    std::string name(input.function);
    if (!input.subject.empty()) name += " of " + printable(input.subject);
    std::vector<Given>& series = (is_content || only_failure_counts ? contents : timings)[{record.thread, name}];
    if (is_content || only_failure_counts || series.size() < 2)
      series.push_back({value, call, 0, input.data.empty() ? input.result : 0});
  }

  recording::RecordedRank rank;
  RankJournal journal;
  Givens<std::string> contents;
  Givens<std::string> timings;
  Givens<uint64_t> results;
  bool has_wtime = false;
};

class CauseFinder {
 public:
  CauseFinder(const RunPlace& one, const RunPlace& other) : one_(&one), other_(&other) {}

  std::vector<Finding> run() {
    symbols::SourceResolver resolver;
    const Inputs own(*one_, resolver);
    const Inputs others(*other_, resolver);
    compare_processes(own.journal, others.journal);
    compare_orders();
    for (const auto& found : contrast(own.contents, others.contents)) {
      add("input", found.other.call, nullptr,
          fmt::format("{} gave rank {} something else, {}.", found.key, rank(),
                      found.other.call != 0 ? fmt::format("after call {}", found.other.call) : "before MPI_Init"));
    }
    compare_results(own, others);
    std::vector<std::string> names(others.has_wtime ? 1 : 0, "MPI_Wtime");
    for (const auto& found : contrast(own.timings, others.timings)) {
      const bool has_values = found.one.shown != found.other.shown;
      const std::string name =
          found.key + (has_values ? fmt::format(" ({}, and {})", found.one.shown, found.other.shown) : "");
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
    if (!names.empty())
      add("timing", 0, nullptr,
          fmt::format("Rank {} had asked for what differs in all runs: {}.", rank(), join(names, ", ")));
    return std::move(causes_);
  }

 private:
  [[nodiscard]] int rank() const { return other_->rank->rank; }

  void add(std::string_view kind, uint64_t call, const symbols::SourceLocation* location, std::string text) {
    if (static_cast<size_t>(std::ranges::count(causes_, kind, &Finding::kind)) == kMostCausesOfOneKind) return;
    causes_.push_back({kind, Finding::Severity::kNote, {rank()}, rank(), call, location, std::move(text)});
  }

  void compare_processes(const RankJournal& own, const RankJournal& others) {
    const auto arguments = [](const RankJournal& journal) {
      std::vector<std::string> words = journal.reader().process().value_or(format::ProcessImage()).arguments;
      if (!words.empty()) words.erase(words.begin());
      return printable(shell_command(words));
    };
    if (arguments(own) != arguments(others)) {
      add("input", 0, nullptr,
          fmt::format("The arguments are `{}` in {}, and `{}` in {}.", arguments(own), one_->run->name,
                      arguments(others), other_->run->name));
    }
    if (!own.modules().empty() && !others.modules().empty() &&
        own.modules()[0].build_id != others.modules()[0].build_id) {
      add("input", 0, nullptr, "The program is another build.");
    }
    std::map<std::string, std::string> hashes;
    for (const format::StoredFile& file : own.reader().stored_files()) hashes.emplace(file.path, file.hash);
    for (const format::StoredFile& file : others.reader().stored_files()) {
      const auto counterpart = hashes.extract(file.path);
      if (!counterpart || file.id == format::kExecutableFileId ||
          starts_with_any(file.path, std::array{"/proc/", "/sys/"}))
        continue;
      if (!file.hash.empty() && !counterpart.mapped().empty() && file.hash != counterpart.mapped()) {
        add("input", 0, nullptr,
            fmt::format("Rank {} reads {}, which has other contents.", rank(), printable(file.path)));
      }
    }
  }

  void compare_orders() {
    Sites& sites = other_->run->history.sites;
    for (const auto& found : contrast(read_orders(*one_), read_orders(*other_))) {
      const bool is_tag = found.one.value >> 32 == found.other.value >> 32;
      const auto name = [&](uint64_t value) {
        return is_tag ? fmt::format("the message with tag {}", static_cast<int>(value))
                      : fmt::format("rank {}'s message", value >> 32);
      };
      add("order", found.other.call, &sites.location(found.other.site),
          fmt::format("Rank {}'s {} took {} in {}, and {} in {} (call {}).", rank(), sites.describe(found.other.site),
                      name(found.one.value), one_->run->name, name(found.other.value), other_->run->name,
                      found.other.call));
    }
  }

  void compare_results(const Inputs& own, const Inputs& others) {
    Sites& sites = other_->run->history.sites;
    for (const auto& found : contrast(own.results, others.results)) {
      const size_t size = format::kBasicTypes.at(found.other.shown).size;
      const auto bytes = [&](const Given& given) {
        return format::as_text(format::bytes_of(given.value)).substr(0, size);
      };
      const std::string values =
          found.other.shown == 0
              ? ""
              : ": " + contrast_values(std::string(1, static_cast<char>(found.other.shown)), bytes(found.one),
                                       bytes(found.other), *one_->run, *other_->run);
      add("result", found.other.call, &sites.location(found.other.site),
          fmt::format("Rank {}'s {} gave another result, as a sum in another order or a fetch at another time may{}.",
                      rank(), sites.describe(found.other.site), values));
    }
  }

  const RunPlace* one_;
  const RunPlace* other_;
  std::vector<Finding> causes_;
};

}  // namespace

std::vector<Finding> find_causes(const RunPlace& one, const RunPlace& other) { return CauseFinder(one, other).run(); }

}  // namespace mpirr::analysis
