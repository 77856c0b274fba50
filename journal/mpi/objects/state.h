// What the journal knows about the program's MPI objects. It is kept alike while recording and in a replay.
#pragma once

#include <boost/intrusive/list.hpp>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "format/call_record.h"
#include "journal/core/quick_lock.h"
#include "journal/mpi/library.h"
#include "journal/mpi/objects/regions.h"
#include "journal/mpi/objects/shared_window.h"

namespace mpirr::journal::mpi {

using format::CommunicatorId;
using format::Envelope;
using format::RequestId;

// Results that another run may get otherwise from the same calls and data. Small ones are kept under every engine.
enum class Choice : uint8_t {
  kNone,
  kSum,    // A library may add in the order of arrival.
  kFetch,  // From a window or a file that others write to.
};

// The memory that an operation involves.
struct Transfer {
  enum class Arrival : uint8_t {
    kWhole,     // fills its outputs
    kCounted,   // fills as much as its status says
    kMessage,   // the same, and the status names the message that matched
    kExpected,  // matches a message, but has no status to rely on: wildcards stay as they are
  };

  void clear() {
    inputs.clear();
    outputs.clear();
    arrival = Arrival::kWhole;
    choice = Choice::kNone;
    partitions = 0;
  }

  std::vector<Region> inputs;
  std::vector<Region> outputs;
  Arrival arrival = Arrival::kWhole;
  Choice choice = Choice::kNone;
  Envelope expected;
  int partitions = 0;
};

// Data that a later call on the same window or file makes available.
struct Fetch {
  int target = 0;
  Region output;
};

// A communicator, window or file.
struct Context : format::Communicator, Counted<Context> {
  [[gnu::noinline]] ~Context() = default;

  HandleKey handle = 0;
  int sources = 0;  // Its neighbours, if it has a topology.
  int destinations = 0;
  uint64_t absent_neighbors = 0;      // A bit for each that lies beyond the edge of a Cartesian grid.
  std::map<uint64_t, Fetch> fetches;  // By ordinal.
  std::vector<Exposure> exposures;
  std::unique_ptr<SharedWindow> shared;  // Only while recording. It looks after the one exposure.
  std::map<int, MPI_Aint> attributes;    // In a replay: the predefined ones, to which the program gets pointers.
  Decoy decoy;
  void* base = nullptr;
  bool dynamic = false;
  bool library_owns_memory = false;
};

struct RequestFlags {
  RequestId id = 0;
  CommunicatorId communicator = format::kNoCommunicator;
  uint64_t fetch = 0;  // Its ordinal in `window`.
  MPI_Request handle = MPI_REQUEST_NULL;
  bool persistent = false;
  bool is_message = false;  // Between two ranks.
  bool pending = false;     // Begun, and not yet seen complete.
  bool awaited = false;     // The library may have freed it, and given its handle to another thread.
  bool cancelling = false;
  bool is_unreaped = false;  // The program may know that it is complete, and has yet to wait for it.
  bool came_early = false;   // Its record has it complete from the start.
  bool is_stand_in = false;  // Although the library is live. See live_requests.h.
  uint64_t posted = 0;       // See overtaking.h.
};

// See misuse.h.
struct SentBuffer {
  Region region;  // Empty if none is watched.
  uint64_t digest = 0;
  uint64_t call = 0;
};

using RequestLink = boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

struct Request : RequestFlags, RequestLink {
  Transfer transfer;
  SentBuffer sent;
  Shared<Context> window;
  MPI_Comm comm = MPI_COMM_NULL;              // Only of a wildcard receive.
  MPI_Request substitute = MPI_REQUEST_NULL;  // In a rerun: what receives for a persistent wildcard.
};

using RequestList = boost::intrusive::list<Request, boost::intrusive::constant_time_size<false>>;

struct Operation;

struct State {
  // Guards all of this. It is not held while the library may block or call the program back.
  QuickLock mutex;

  HandleMap<Layout> layouts;
  HandleMap<Context> contexts;
  std::vector<Context*> windows;
  std::unordered_map<HandleKey, Request*> requests;
  std::vector<Request*> orphans;                  // See orphans.h.
  std::unordered_set<HandleKey> shared_requests;  // Handles that the library gives to all that it finishes at once.
  RequestList wildcards;                          // See overtaking.h.
  RequestList overtaken;

  CommunicatorId last_communicator = format::kSelf;
  RequestId last_request = 0;
  uint64_t last_fetch = 0;
  uint64_t last_posted = 0;
  const void* sole_poster = nullptr;  // See posting.h.

  uint64_t last_time = 0;  // The bits of what MPI_Wtime returned.

  bool has_world = false;  // MPI_Init was called, and not only MPI_Session_init.
  std::vector<MPI_Session> sessions;

  // Kept for reuse, with their vectors' memory.
  std::vector<Request*> spare_requests;
  Operation* spare_operations = nullptr;
};

// Never destroyed, because programs call MPI from their own destructors.
inline State& the_state = *new State;
inline State& state() { return the_state; }

}  // namespace mpirr::journal::mpi
