// Answers one gdb, in its remote protocol. gdb sees one process that can run backwards; a change of rank looks to it
// like an exec. No packet is passed on to a machine unless it is named here.
#pragma once

#include "debugger/session.h"
#include "debugger/user.h"

namespace mpirr::debugger {

class Server {
 public:
  Server(Session& session, User& user, Fd connection);

  // Until gdb disconnects. Returns false if it never sent anything.
  bool serve();

 private:
  // Nothing for a packet that has no reply.
  std::optional<std::string> answer(std::string_view packet);
  std::string answer_query(std::string_view packet);
  std::string answer_transfer(std::string_view packet);
  std::string answer_monitor(std::string_view line);
  std::string set_breakpoint(std::string_view packet, bool is_added);

  std::string resume_as_told(std::string_view actions);
  std::string resume(bool is_backward, std::optional<ThreadId> step);
  MoveResult reverse_to_unnamed_entry();
  bool is_landing_an_exception();
  MoveResult reverse_to_throw();
  std::string make_planned_move();
  std::string report(const MoveResult& result);
  std::string stop_reply(const MoveResult& result);

  std::vector<ThreadId> threads();
  std::string list_libraries();
  std::string thread_name(ThreadId thread);
  // kAnyThread for "any" and "all".
  ThreadId parse_thread(std::string_view name);
  ThreadId or_stopped(ThreadId thread);
  ReplayCursor& cursor() { return session_.rank().cursor(); }

  Session& session_;
  User& user_;
  PacketStream gdb_;
  const ThreadId pid_;  // As gdb knows it, whatever the rank.
  Breakpoints breakpoints_;
  ThreadId queried_ = kAnyThread;
  ThreadId resumed_ = kAnyThread;
  bool follows_exec_ = false;
  bool reads_descriptions_ = true;  // conda-forge builds gdb without an XML parser.
  bool has_exited_ = false;
  bool shows_no_pc_ = false;
  bool has_heard_of_end_ = false;
  std::optional<MoveResult> after_exec_;  // To report when gdb resumes.
  std::string libraries_;
  std::vector<std::string> departures_;  // Those that gdb has been told, and that still hold.
};

}  // namespace mpirr::debugger
