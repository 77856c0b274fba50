#include "journal/mpi/chaos/contests.h"

#include <deque>

#include "base/error.h"
#include "journal/mpi/modes/modes.h"
#include "journal/mpi/modes/posting.h"
#include "journal/mpi/objects/requests.h"

namespace mpirr::journal::mpi {
namespace {

// Who can win, numbered from 0.
class Field {
 public:
  virtual ~Field() = default;
  [[nodiscard]] virtual int size() const = 0;
  [[nodiscard]] virtual bool is_ready(int entrant) const = 0;
  // The one that the library would take now.
  [[nodiscard]] virtual std::optional<int> leader(bool may_block) const = 0;
  [[nodiscard]] virtual std::string describe_upset(int winner, int leader) const = 0;
};

class Senders final : public Field {
 public:
  // `shown` is the sender that a probe has found.
  Senders(const Operation& op, std::optional<int> shown)
      : context_(op.context), comm_(handle_of<MPI_Comm>(op.context->handle)), tag_(*op.steering.tag), shown_(shown) {}

  [[nodiscard]] int size() const override { return context_->peers().size(); }
  [[nodiscard]] bool is_ready(int source) const override { return probe(source).has_value(); }

  [[nodiscard]] std::optional<int> leader(bool may_block) const override {
    if (const auto shown = still_shown()) return shown;
    if (!may_block) return probe(MPI_ANY_SOURCE);
    MPI_Status status{};
    PMPI_Probe(MPI_ANY_SOURCE, tag_, comm_, &status);
    return status.MPI_SOURCE;
  }

  [[nodiscard]] std::optional<int> still_shown() const { return shown_ ? probe(*shown_) : std::nullopt; }

  [[nodiscard]] std::string describe_upset(int winner, int leader) const override {
    return fmt::format("takes rank {}'s message before rank {}'s{}", context_->peers().world_rank(winner),
                       context_->peers().world_rank(leader), leader == shown_ ? ", which a probe has shown" : "");
  }

 private:
  [[nodiscard]] std::optional<int> probe(int source) const {
    int is_there = 0;
    MPI_Status status{};
    PMPI_Iprobe(source, tag_, comm_, &is_there, &status);
    return is_there != 0 ? std::optional(status.MPI_SOURCE) : std::nullopt;
  }

  const Context* context_;
  MPI_Comm comm_;
  int tag_;
  std::optional<int> shown_;
};

class PendingRequests final : public Field {
 public:
  explicit PendingRequests(const Operation& op) : handles_(op.handles) {
    for (size_t position = 0; position < op.requests.size(); ++position) {
      if (op.requests[position] != nullptr && op.requests[position]->pending) positions_.push_back(position);
    }
  }

  [[nodiscard]] int size() const override { return static_cast<int>(positions_.size()); }
  [[nodiscard]] bool is_ready(int entrant) const override { return peek_at(handles_[positions_[entrant]]).is_complete; }

  [[nodiscard]] std::optional<int> leader(bool /*may_block*/) const override {
    for (int entrant = 0; entrant < size(); ++entrant) {
      if (is_ready(entrant)) return entrant;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::string describe_upset(int winner, int leader) const override {
    return fmt::format("completes request {} of its array before request {}", positions_[winner], positions_[leader]);
  }

  // The others are null for as long as the call lasts.
  Word ask_for(int winner, Operation& op, Word (*ask)(Operation&)) const {
    std::vector<MPI_Request> hidden(positions_.size(), MPI_REQUEST_NULL);
    const auto swap_others = [&] {
      for (int entrant = 0; entrant < size(); ++entrant) {
        if (entrant != winner) std::swap(hidden[entrant], handles_[positions_[entrant]]);
      }
    };
    swap_others();
    const Word result = ask(op);
    swap_others();
    return result;
  }

 private:
  MPI_Request* handles_;
  std::vector<size_t> positions_;
};

// What goes on during one turn at a site, which for a poll spans many calls.
struct Contest {
  // False while it is undecided. Its time runs once there is a leader, unless the call has to return without one.
  bool advance(const Field& field, bool waits_for_leader, bool may_block) {
    if (!twist) return true;
    const uint64_t start = chaos::now_us();
    // A poll may have been given another communicator, or other requests.
    if (!leader || *leader >= field.size() || !field.is_ready(*leader)) leader = field.leader(may_block);
    if (!leader && waits_for_leader) return false;
    if (since_us == 0) since_us = may_block ? chaos::now_us() : start;
    if (leader) winner = find_winner(field);
    const uint64_t waited = chaos::now_us() - since_us;
    if (!winner && waited < patience_us) return false;
    chaos::charge(*twist, waited);
    return true;
  }

  [[nodiscard]] std::optional<int> find_winner(const Field& field) const {
    if (const int wanted = twist->value; wanted != Twist::kOpen && twist->span != Twist::Span::kAsSeeded)
      return wanted < field.size() && field.is_ready(wanted) ? std::optional(wanted) : std::nullopt;
    const uint64_t first = format::roll(chaos::orders->seed, twist->site, twist->turn) % field.size();
    for (int i = 0; i < field.size(); ++i) {
      const auto rival = static_cast<int>((first + i) % field.size());
      if (rival != leader && field.is_ready(rival)) return rival;
    }
    return std::nullopt;
  }

  uint64_t turn = UINT64_MAX;
  std::optional<Twist> twist;
  uint32_t patience_us = 0;
  uint64_t since_us = 0;
  std::optional<int> leader;
  std::optional<int> winner;
  int polls_to_fail = 0;
  uint64_t fails_until_us = 0;
};

// A message that a probe has shown, and that a later probe must find too. A wildcard receive may take another.
struct Sighting {
  [[nodiscard]] bool fits(const format::CallHead& call) const {
    return call.communicator == communicator &&
           (call.receive->peer == format::kAnySource || call.receive->peer == source) &&
           (call.receive->tag == format::kAnyTag || call.receive->tag == tag);
  }

  CommunicatorId communicator;
  int source;
  int tag;
};

constexpr size_t kMostSightings = 64;
// Under the state's lock.
std::deque<Sighting>& sightings = *new std::deque<Sighting>;

// Gives its sender.
std::optional<int> take_sighting(const Operation& op) {
  const std::lock_guard lock(state().mutex);
  const auto found = std::ranges::find_if(sightings, [&](const Sighting& seen) { return seen.fits(op.head); });
  if (found == sightings.end()) return std::nullopt;
  const int source = found->source;
  sightings.erase(found);
  return source;
}

void note_sighting(const Operation& op) {
  const std::lock_guard lock(state().mutex);
  if (sightings.size() == kMostSightings) sightings.pop_back();
  sightings.push_front({op.head.communicator, op.status->MPI_SOURCE, op.status->MPI_TAG});
}

// Goes on with that of a poll which has failed.
Contest& enter_contest(const Operation& op, const SiteTurn& turn, std::optional<Twist::Kind> kind) {
  [[gnu::tls_model("initial-exec")]] static thread_local std::unordered_map<format::TwistSite, Contest>* contests;
  if (contests == nullptr) contests = new std::remove_pointer_t<decltype(contests)>;
  Contest& contest = (*contests)[turn.site];
  if (contest.turn == turn.number && op.poll_flag != nullptr) return contest;
  contest = {.turn = turn.number};
  const auto twist = kind ? turn.draw(*kind) : std::nullopt;
  if (const auto patience = twist ? chaos::patience_for(*twist) : std::nullopt) {
    contest.twist = twist;
    contest.patience_us = *patience;
  }
  auto failure = op.poll_flag != nullptr ? turn.draw(Twist::Kind::kFailedPoll) : std::nullopt;
  if (const auto patience = failure ? chaos::patience_for(*failure) : std::nullopt) {
    if (failure->span == Twist::Span::kAsSeeded)
      failure->value = chaos::orders->pick(std::array{1, 4, 16, 256}, turn.site);
    contest.polls_to_fail = failure->value;
    contest.fails_until_us = chaos::now_us() + (failure->wait_us = *patience);
    chaos::charge(*failure, failure->value);  // A microsecond each.
    chaos::note(*failure, op.head.function);
  }
  return contest;
}

Word find_nothing(Operation& op) {
  *op.poll_flag = 0;
  if (op.poll_index != nullptr) *op.poll_index = MPI_UNDEFINED;
  return MPI_SUCCESS;
}

// False if the call is a poll, and is to find nothing.
bool decide(const Operation& op, Contest& contest, const Field& field) {
  if (contest.polls_to_fail > 0 && --contest.polls_to_fail >= 0 && chaos::now_us() < contest.fails_until_us)
    return false;
  if (op.poll_flag != nullptr) {
    if (!contest.advance(field, true, false)) return false;
  } else {
    const bool blocks = op.head.form == CallForm::kBlocking && !op.head.send;
    const WaitingForPeers waiting;
    while (!contest.advance(field, blocks, blocks)) {
      if (contest.since_us != 0) chaos::nap(kContestNapUs);
    }
  }
  if (contest.winner && contest.winner != contest.leader) {
    contest.twist->value = *contest.winner;
    chaos::note(*contest.twist, op.head.function, field.describe_upset(*contest.winner, *contest.leader));
  }
  contest.twist.reset();
  return true;
}

Word choose_sender(Operation& op, const SiteTurn& turn, Word (*ask)(Operation&)) {
  const Envelope& wanted = *op.head.receive;
  // Another thread might take the message between our probe and the call.
  const bool may_aim = wanted.peer == format::kAnySource && wanted.tag >= format::kAnyTag &&
                       op.transfer.arrival == Transfer::Arrival::kMessage && !may_have_rivals();
  const std::optional<int> shown = take_sighting(op);
  const Senders senders(op, shown);
  std::optional<int> sender;
  if (!shown || !is_probe(*op.description)) {
    Contest& contest = enter_contest(op, turn, may_aim ? std::optional(Twist::Kind::kMatch) : std::nullopt);
    if (!may_aim) contest.twist.reset();
    if (!decide(op, contest, senders)) return find_nothing(op);
    sender = std::exchange(contest.winner, {});
  }
  if (may_aim && !sender) sender = senders.still_shown();
  if (sender) aim(op, *sender);
  const Word result = ask(op);
  const bool has_found = static_cast<int>(result) == MPI_SUCCESS && (op.poll_flag == nullptr || *op.poll_flag != 0);
  if (op.head.kind == CallKind::kProbe && has_found) note_sighting(op);
  return result;
}

Word choose_request(Operation& op, const SiteTurn& turn, Word (*ask)(Operation&)) {
  // The program may know of one that is complete.
  const auto is_over = [](const Request* request) { return request != nullptr && request->is_unreaped; };
  if (op.head.requests.empty() || op.unknown_handles > 0 || std::ranges::any_of(op.requests, is_over)) return ask(op);
  // Others, such as a file's, may advance only in a call that could complete them. For persistent ones, see
  // objects/overtaking.h.
  const auto can_watch = [](const Request* request) {
    return request == nullptr || !request->pending || (request->is_message && !request->persistent);
  };
  const bool has_choice = op.head.kind == CallKind::kCompleteAny && op.head.requests.size() > 1 &&
                          std::ranges::all_of(op.requests, can_watch);
  Contest& contest = enter_contest(op, turn, has_choice ? std::optional(Twist::Kind::kCompletion) : std::nullopt);
  if (!has_choice) contest.twist.reset();
  if (!contest.twist && contest.polls_to_fail == 0) return ask(op);
  const PendingRequests requests(op);
  if (!decide(op, contest, requests)) return find_nothing(op);
  const auto winner = std::exchange(contest.winner, {});
  return winner ? requests.ask_for(*winner, op, ask) : ask(op);
}

}  // namespace

Word hold_contest(Operation& op, const SiteTurn& turn, Word (*ask)(Operation&)) {
  const bool completes = op.head.kind == CallKind::kCompleteAll || op.head.kind == CallKind::kCompleteAny;
  if (completes && op.consumes_requests) return choose_request(op, turn, ask);
  const bool receives = op.head.receive && op.head.receive->peer >= format::kAnySource &&
                        op.head.form != CallForm::kPersistent && op.head.communicator != format::kNoCommunicator;
  return receives ? choose_sender(op, turn, ask) : ask(op);
}

}  // namespace mpirr::journal::mpi
