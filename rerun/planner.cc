#include "rerun/planner.h"

#include <fcntl.h>

#include <tuple>
#include <unordered_map>

#include "analysis/sorted_records.h"
#include "base/error.h"
#include "format/call_reader.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"
#include "format/rerun_plan.h"

namespace mpirr::rerun {
namespace {

using format::CallForm;
using format::CallKind;
using format::CallRecord;
using format::Envelope;
using format::Steer;

bool is_wildcard(const Envelope& wanted) {
  return wanted.peer != format::kProcNull && (wanted.peer == format::kAnySource || wanted.tag == format::kAnyTag);
}

// A call that put a send, a receive or a probe before the library.
struct Posting {
  uint64_t channel = 0;  // A hash of its direction, communicator, peer and tag. MPI orders only those that share one.
  uint64_t turn = 0;
  uint64_t number = 0;
  uint64_t record = 0;
  uint32_t thread = 0;

  bool operator<(const Posting& other) const {
    return std::tie(channel, turn, number) < std::tie(other.channel, other.turn, other.number);
  }
};

// A send or a receive, or both.
struct Exchange {
  format::CommunicatorId communicator = format::kNoCommunicator;
  std::optional<Envelope> send;
  std::optional<Envelope> receive;
  bool is_persistent = false;
  std::optional<Posting> start;  // While it is under way, and its match is not known.
  bool is_cancelling = false;
};

class Planner {
 public:
  explicit Planner(bool orders_threads) : orders_threads_(orders_threads) {}

  void add(const CallRecord& call) {
    const Posting posting{0, call.finished ? call.turn : UINT64_MAX, call.number, call.offset, call.thread};
    note_habits(call);
    const bool is_message = call.kind >= CallKind::kSend && call.kind <= CallKind::kMatchedProbe;
    if (is_message && !call.failed_poll) add_message(call, posting);
    if (call.kind == CallKind::kStart) for_each_named(call, [&](Exchange& started) { started.start = posting; });
    if (call.kind == CallKind::kCancel) for_each_named(call, [](Exchange& asked) { asked.is_cancelling = true; });
    for (const format::Completion& early : call.overtaken) settle(early, false);
    for (const format::Completion& completion : call.completions) settle(completion, true);
    if (call.kind == CallKind::kRequestFree) std::ranges::for_each(call.requests, [&](auto id) { let_go(id); });
  }

  void write(const fs::path& path) {
    for (auto& [id, exchange] : open_) settle({id, std::nullopt, exchange.is_cancelling}, exchange);
    order_threads();
    steers_.sort();
    const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR));
    std::string bytes;
    for (analysis::SortedRecords<Steer>::Cursor next(steers_); file; next.advance()) {
      constexpr size_t kStep = 1 << 16;
      if ((next.get() == nullptr || bytes.size() >= kStep) && !write_all(file.get(), std::exchange(bytes, {}))) break;
      if (next.get() == nullptr) return;
      bytes += format::as_text(format::bytes_of(*next.get()));
    }
    throw system_error("cannot write the rerun's plan to {}", path.string());
  }

  [[nodiscard]] const Habits& habits() const { return habits_; }
  void note_shared_window(uint64_t number) { note_first(habits_.shares_window, number); }

 private:
  static void note_first(uint64_t& first, uint64_t number) { first = first != 0 ? first : number; }

  void note_habits(const CallRecord& call) {
    if (call.kind == CallKind::kLocal) {
      if (call.function == "MPI_Comm_get_parent" && !call.unsupported.empty()) habits_.joins_other_job = call.function;
      return;
    }
    if (call.kind == CallKind::kOther && !call.new_communicators.empty()) habits_.joins_other_job = call.function;
    if (call.kind == CallKind::kWindowSync && call.function.starts_with("MPI_Win_lock")) {
      note_first(habits_.accesses_passively, call.number);
    }
    if (!first_thread_) first_thread_ = call.thread;
    if (call.thread != first_thread_) note_first(habits_.calls_in_threads, call.number);
  }

  void add_message(const CallRecord& call, const Posting& posting) {
    Exchange exchange{call.communicator, call.send, call.receive, call.form == CallForm::kPersistent};
    if (!exchange.is_persistent) exchange.start = posting;
    if (call.new_request != 0) return void(open_[call.new_request] = exchange);
    if (exchange.start) post(exchange, call.matched);
  }

  template <typename Visit>
  void for_each_named(const CallRecord& call, Visit visit) {
    for (const format::RequestId id : call.requests) {
      if (const auto found = open_.find(id); found != open_.end()) visit(found->second);
    }
  }

  void settle(const format::Completion& completion, bool is_over) {
    const auto found = open_.find(completion.request);
    if (found == open_.end()) return;
    settle(completion, found->second);
    if (is_over && !found->second.is_persistent) open_.erase(found);
  }

  void settle(const format::Completion& completion, Exchange& exchange) {
    exchange.is_cancelling = false;
    if (!exchange.start) return;
    const std::optional<Envelope>& matched = completion.matched;
    const Steer steer{.record = exchange.start->record, .subject = completion.request};
    if (completion.cancelled) {
      steers_.add({steer.record, steer.subject, Steer::Kind::kWithhold});
    } else {
      if (exchange.receive && is_wildcard(*exchange.receive) && matched) {
        steers_.add({steer.record, steer.subject, Steer::Kind::kMatch, 0, matched->peer, matched->tag});
      }
      post(exchange, matched);
    }
    exchange.start.reset();
  }

  // A freed receive goes on, and a later call may tell of its end.
  void let_go(format::RequestId id) {
    const auto found = open_.find(id);
    if (found == open_.end()) return;
    Exchange& exchange = found->second;
    exchange.is_persistent = false;
    if (!exchange.start || !exchange.receive || exchange.is_cancelling) {
      settle({id, std::nullopt, exchange.is_cancelling && exchange.receive}, true);
    }
  }

  void post(const Exchange& exchange, const std::optional<Envelope>& matched) {
    if (!orders_threads_) return;
    const auto add_posting = [&](int direction, const Envelope& envelope) {
      Posting posting = exchange.start.value();
      const std::array<int64_t, 4> channel = {direction, exchange.communicator, envelope.peer, envelope.tag};
      posting.channel = format::checksum(format::bytes_of(channel), 0);
      if (envelope.peer >= 0) postings_.add(posting);
    };
    if (exchange.send) add_posting(0, *exchange.send);
    if (exchange.receive) add_posting(1, matched.value_or(*exchange.receive));
  }

  void order_threads() {
    postings_.sort();
    std::optional<Posting> last;
    for (analysis::SortedRecords<Posting>::Cursor next(postings_); const Posting* posting = next.get();
         next.advance()) {
      if (last && last->channel == posting->channel && last->thread != posting->thread &&
          last->record != format::unfinished_record(last->thread)) {
        steers_.add({last->record, 0, Steer::Kind::kLead});
        steers_.add({posting->record, last->record, Steer::Kind::kFollow, last->thread});
      }
      last = *posting;
    }
  }

  bool orders_threads_;
  Habits habits_;
  std::optional<uint32_t> first_thread_;
  std::unordered_map<format::RequestId, Exchange> open_;
  analysis::SortedRecords<Steer> steers_;
  analysis::SortedRecords<Posting> postings_;
};

// Nothing if threads turn out to need an order, which takes room for every message, and has not been asked for.
std::optional<Habits> try_plan(const format::JournalReader& journal, const fs::path& path, bool orders_threads) {
  Planner planner(orders_threads);
  for (format::CallReader calls(journal); const CallRecord* call = calls.next();) {
    planner.add(*call);
    if (planner.habits().calls_in_threads != 0 && !orders_threads) return std::nullopt;
    if (call->new_communicators.empty() || !call->function.starts_with("MPI_Win_allocate_shared")) continue;
    if (call->new_communicators.front().local.size() > 1) planner.note_shared_window(call->number);
  }
  planner.write(path);
  return planner.habits();
}

}  // namespace

Habits make_plan(const format::JournalReader& journal, const fs::path& path) {
  const std::optional<Habits> habits = try_plan(journal, path, false);
  return habits ? *habits : try_plan(journal, path, true).value();
}

}  // namespace mpirr::rerun
