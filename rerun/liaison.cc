#include "rerun/liaison.h"

#include <algorithm>

#include "base/error.h"
#include "base/host.h"

namespace mpirr::rerun {
namespace {

using namespace std::chrono_literals;

// Hosts may go on seeing a directory that has been removed.
constexpr auto kLongestWaitForRemoval = 10s;

// The board is polled, as no event tells of another host's writes: often after a change of stage, when more are likely,
// and then ever more rarely, down to 500 files a second for the whole job.
std::chrono::microseconds nap_after(Clock::duration calm, int size) {
  const auto longest = std::clamp<std::chrono::microseconds>(2ms * size, 100ms, kHeartbeat);
  return std::clamp(std::chrono::duration_cast<std::chrono::microseconds>(calm / 8), longest / 50, longest);
}

}  // namespace

Liaison::Liaison(const Board& board, const RerunRequest& request, const launcher::Placement& placement)
    : board_(board), placement_(placement), note_{.host = host_name()} {
  if (placement.rank == 0) chair_.emplace(request, placement.size, say_line, Clock::now());
  thread_ = std::thread([this] { run(); });
}

Liaison::~Liaison() {
  post([&](Note&) { is_stopping_ = true; });
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Liaison::post(const std::function<void(Note&)>& change) {
  const std::lock_guard lock(mutex_);
  const Note::Stage before = note_.stage;
  change(note_);
  is_urgent_ |= note_.stage != before;
  if (is_urgent_) changed_.notify_all();
}

Order Liaison::order() const {
  const std::lock_guard lock(mutex_);
  return order_;
}

std::optional<Order> Liaison::await(Order::Stage stage, std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, limit, [&] { return order_.stage >= stage; }) ? std::optional(order_) : std::nullopt;
}

bool Liaison::has_lost_chair() const {
  const std::lock_guard lock(mutex_);
  return has_lost_chair_;
}

void Liaison::tell_chair(const std::function<void(Chair&)>& tell) {
  post([&](Note&) {
    tell(chair_.value());
    is_urgent_ = true;
  });
}

void Liaison::leave() {
  post([](Note& note) { note.stage = Note::Stage::kGone; });
  thread_.join();
  if (chair_ || has_lost_chair_) return board_.remove();
  for (const auto start = Clock::now(); board_.exists() && Clock::now() < start + kLongestWaitForRemoval;)
    std::this_thread::sleep_for(nap_after(Clock::now() - start, placement_.size));
}

void Liaison::run() {
  std::unique_lock lock(mutex_);
  for (auto calm_since = Clock::now(); !is_stopping_;) {
    const Order::Stage stage = order_.stage;
    const bool was_urgent = std::exchange(is_urgent_, false);
    chair_ ? hold_meeting(lock) : listen(lock);
    if (chair_ ? chair_->is_over() : written_note_.stage == Note::Stage::kGone || has_lost_chair_) break;
    if (was_urgent || order_.stage != stage) calm_since = Clock::now();
    if (order_.stage != stage) changed_.notify_all();
    changed_.wait_for(lock, nap_after(Clock::now() - calm_since, placement_.size),
                      [&] { return is_urgent_ || is_stopping_; });
  }
  changed_.notify_all();
}

void Liaison::hold_meeting(std::unique_lock<std::mutex>& lock) {
  Chair& chair = chair_.value();
  for (int rank = 1; rank < placement_.size; ++rank) {
    lock.unlock();
    const std::optional<Note> note = board_.read_note(rank);
    lock.lock();
    if (note) chair.hear(rank, *note, Clock::now());
  }
  ++note_.beat;
  chair.hear(0, note_, Clock::now());
  Order order = chair.decide(Clock::now());
  order.beat = order_.beat;
  if (order == order_ && Clock::now() < written_ + kHeartbeat) return;
  ++order.beat;
  board_.write(order_ = order);
  written_ = Clock::now();
}

void Liaison::listen(std::unique_lock<std::mutex>& lock) {
  // Until there is an order, there may be no board to write to.
  const bool has_news = note_ != written_note_ || order_.beat == 0 || Clock::now() >= written_ + kHeartbeat;
  if (has_news) ++note_.beat;
  const Note note = note_;
  lock.unlock();
  const std::optional<Order> order = board_.read_order();
  if (has_news) board_.write(placement_.rank, note);
  lock.lock();
  if (has_news) written_ = Clock::now();
  written_note_ = note;
  if (order && order->beat != order_.beat) heard_ = Clock::now();
  if (order) order_ = *order;
  // The chair gives up first, and has the launcher end the job.
  if (Clock::now() - heard_ < kLongestSilence + 2 * kHeartbeat || order_.stage == Order::Stage::kLeave) return;
  has_lost_chair_ = true;
  order_ = {.stage = Order::Stage::kLeave, .status = kFailureStatus, .is_imposed = true};
}

}  // namespace mpirr::rerun
