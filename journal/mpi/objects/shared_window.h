// Finds, while recording, what peers have stored into the memory of MPI_Win_allocate_shared.
//
// A store counts once its rank has made a call that may release a peer, and that peer has returned from one that may
// have waited for it. Before the first kind of call, a rank enters the pages that it has written in the ledger. After
// the second, it compares the blocks that others have entered, or all of them if the ledger may lack some.
//
// A block is copied whole, while peers may be writing their next values to other parts of it. The program cannot
// rightly read those before a later call, and by then the block has been entered again.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string_view>

#include "format/call_record.h"
#include "journal/mpi/objects/exposure.h"
#include "journal/mpi/objects/write_ledger.h"
#include "journal/mpi/objects/write_tracker.h"

namespace mpirr::journal::mpi {

class SharedWindow {
 public:
  // `memory` has the segments of all members, and outlives this.
  SharedWindow(Exposure& memory, const format::Members& members);

  void release();
  // Marks what has changed as stale. False if nothing has.
  bool acquire();
  // Those that have not joined the ledger will not.
  void stop_awaiting_members();

  // The library may fill a buffer from a peer's process or an adapter, past this rank's page tables.
  void expect_delivery(const Region& buffer);
  void note_delivery(const Region& buffer);

  // For writes that no rank can see. `reason` completes "because ...".
  void stop_tracking(std::string_view reason);
  [[nodiscard]] bool shares_page_with(const Exposure& other) const;

 private:
  void start_tracking(const format::Members& members);
  void note_written(Bytes written);

  Exposure& memory_;
  bool is_alone_;
  bool is_untracked_ = false;
  bool has_given_up_ = false;
  std::chrono::steady_clock::time_point made_at_ = std::chrono::steady_clock::now();
  std::optional<WriteTracker> tracker_;
  std::unique_ptr<WriteLedger> ledger_;
};

}  // namespace mpirr::journal::mpi
