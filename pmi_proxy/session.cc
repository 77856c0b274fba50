#include "pmi_proxy/session.h"

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/write.hpp>
#include <deque>
#include <thread>
#include <utility>

namespace mpirr::pmi {

namespace asio = boost::asio;

class Session::Loop {
 public:
  Loop(Machine& machine, Fd rank, Fd launcher) : machine_(machine) {
    rank_.socket.assign(rank.release());
    read(rank_);
    if (launcher) {
      launcher_.socket.assign(launcher.release());
      read(launcher_);
    }
    thread_ = std::jthread([this](const std::stop_token& token) {
      const std::stop_callback on_stop(token, [this] { context_.stop(); });
      context_.run();
    });
  }

  int finished_fd() const { return finished_.read_end.get(); }

  void stop() {
    if (!thread_.joinable()) return;
    thread_.request_stop();
    thread_.join();
    context_.restart();
    context_.poll();
  }

  void hang_up() { rank_.socket.close(); }

 private:
  struct Peer {
    asio::posix::stream_descriptor socket;
    std::array<char, 16384> input{};
    std::deque<std::string> output;
  };

  void read(Peer& peer) {
    peer.socket.async_read_some(asio::buffer(peer.input), [this, &peer](boost::system::error_code error, size_t size) {
      if (error) {
        if (&peer == &launcher_) finished_.write_end.close();
        return;
      }
      const std::string_view bytes(peer.input.data(), size);
      Outgoing outgoing = &peer == &rank_ ? machine_.from_rank(bytes) : machine_.from_launcher(bytes);
      for (std::string& message : outgoing.to_rank) send(rank_, std::move(message));
      for (std::string& message : outgoing.to_launcher) send(launcher_, std::move(message));
      if (outgoing.is_last) {
        finished_.write_end.close();
      } else {
        read(peer);
      }
    });
  }

  void send(Peer& peer, std::string message) {
    peer.output.push_back(std::move(message));
    if (peer.output.size() == 1) write_first(peer);
  }

  // A failed write means that the peer is gone, which the read from it shows.
  void write_first(Peer& peer) {
    asio::async_write(peer.socket, asio::buffer(peer.output.front()), [this, &peer](boost::system::error_code, size_t) {
      peer.output.pop_front();
      if (!peer.output.empty()) write_first(peer);
    });
  }

  Machine& machine_;
  asio::io_context context_;
  Peer rank_{asio::posix::stream_descriptor(context_)};
  Peer launcher_{asio::posix::stream_descriptor(context_)};
  Channel finished_ = make_pipe();
  std::jthread thread_;
};

Session::Session(Machine& machine, Fd rank, Fd launcher)
    : loop_(std::make_unique<Loop>(machine, std::move(rank), std::move(launcher))) {}

Session::~Session() = default;

int Session::finished_fd() const { return loop_->finished_fd(); }

void Session::stop() { loop_->stop(); }

void Session::hang_up() { loop_->hang_up(); }

}  // namespace mpirr::pmi
