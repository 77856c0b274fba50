// Which memory each collective reads and writes in this rank. An argument that MPI calls insignificant here, such as
// the receive buffer of a gather away from its root, may be garbage, and is not looked at.

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "journal/mpi/describe/clauses.h"

namespace mpirr::journal::mpi {

Data Blocks::operator[](int peer) const {
  Data block{buffer, equal ? count : counts[peer], type};
  if (types != nullptr) block.type = fortran_types != nullptr ? PMPI_Type_f2c(fortran_types[peer]) : types[peer];
  if (size_of(block) == 0) return {};
  const int64_t unit = types != nullptr ? 1 : layout_of(type).extent;
  const int64_t offset = (equal ? peer * count : displacements[peer]) * unit;
  return {reinterpret_cast<const void*>(key_of(buffer) + offset), block.count, block.type};
}

namespace clauses {
namespace {

using Access = uint64_t (Operation::*)(const Data&);

int peer_count(const Operation& op) { return op.context->peers().size(); }

// Open MPI's Fortran bindings (4.1, 5.0) size the array of datatypes by looking inside the communicator, which in a
// replay has one member. For MPI_Alltoallw, the Fortran arrays are caught on their way in.
thread_local std::pair<const MPI_Fint*, const MPI_Fint*> fortran_types;

bool lacks_datatypes(Operation& op, const Blocks& blocks) {
  if (!kOpenMpi || blocks.types == nullptr || !op.invocation->through_binding) return false;
  op.cannot_replay(op.head.function);
  return true;
}

// `is_untouched` tells the blocks that the library leaves alone, and so must a replay.
template <typename IsUntouched>
void access_blocks(Operation& op, Access access, const Blocks& blocks, int count, IsUntouched is_untouched) {
  if (blocks.equal) {
    op.mix(size_of(blocks[0]));
    for (int first = 0, end = 0; first < count; first = ++end) {
      while (end < count && !is_untouched(end)) ++end;
      (op.*access)({blocks[first].buffer, blocks.count * (end - first), blocks.type});
    }
    return;
  }
  if (blocks.fortran_types == nullptr && lacks_datatypes(op, blocks)) return;
  for (int peer = 0; peer < count; ++peer) {
    const Data block = blocks[peer];
    op.mix(size_of(block));
    if (!is_untouched(peer)) (op.*access)(block);
  }
}

void access_blocks(Operation& op, Access access, const Blocks& blocks, int count) {
  access_blocks(op, access, blocks, count, [](int) { return false; });
}

void receives_blocks(Operation& op, const Blocks& received, bool in_place) {
  const int own = in_place ? op.context->rank : -1;
  access_blocks(op, &Operation::writes, received, peer_count(op), [=](int peer) { return peer == own; });
}

void receives_from_neighbors(Operation& op, const Blocks& received) {
  const uint64_t absent = op.context->absent_neighbors;
  access_blocks(op, &Operation::writes, received, op.context->sources,
                [=](int neighbor) { return neighbor < 64 && (absent >> neighbor & 1) != 0; });
}

void set_share(Operation& op, const Blocks& blocks, const Data& share) {
  if (blocks.equal) {
    op.head.bytes = size_of(share);
  } else {
    op.mix(size_of(share));
  }
}

// What a member gives itself must be what it takes from itself. Where shares may differ, all that is sent must be
// received. `sent` and `received` give the block for each peer, and an empty one if there is none.
template <typename Sent, typename Received>
void compare_sizes(Operation& op, bool are_equal, bool in_place, Sent sent, Received received) {
  const int own = op.context->rank;
  if (!op.context->remote.empty() || peer_count(op) == 0 || !op.call->is_to_be_stored()) return;
  if (!in_place) clauses::expects_equal(op, sent(own), received(own));
  int64_t balance = 0;
  for (int peer = 0; !are_equal && peer < peer_count(op); ++peer) {
    if (peer != own) balance += static_cast<int64_t>(size_of(sent(peer)) - size_of(received(peer)));
  }
  op.details.balance = format::zigzag(balance);
}

// This rank's part in a collective that has a root.
struct Role {
  Role(Operation& op, int root) {
    op.head.root = neutral_rank(root);
    const bool inter = !op.context->remote.empty();
    is_root = inter ? root == MPI_ROOT : root == op.context->rank;
    has_share = !inter || root >= 0;
  }

  bool is_root;
  bool has_share;  // The root's own group has none in an intercommunicator.
};

// Reads the contribution to a reduction, which MPI_IN_PLACE puts where the result will be.
void contributes(Operation& op, const void* sent, const Data& result) {
  op.overwrites_input = sent == MPI_IN_PLACE || sent == result.buffer;
  op.reads({op.overwrites_input ? result.buffer : sent, result.count, result.type});
  using enum format::Reduction;
  if (const auto how = op.head.reduction; how == kSum || how == kProd || how == kUser)
    op.transfer.choice = Choice::kSum;
}

}  // namespace

void applies(Operation& op, MPI_Op operation) {
  // In the order of format::Reduction.
  static const std::array<MPI_Op, 14> kPredefined = {MPI_MAX,    MPI_MIN,    MPI_SUM,     MPI_PROD, MPI_LAND,
                                                     MPI_BAND,   MPI_LOR,    MPI_BOR,     MPI_LXOR, MPI_BXOR,
                                                     MPI_MINLOC, MPI_MAXLOC, MPI_REPLACE, MPI_NO_OP};
  const auto* found = std::find(kPredefined.begin(), kPredefined.end(), operation);
  const auto first = static_cast<int>(format::Reduction::kMax);
  op.head.reduction = found == kPredefined.end()
                          ? format::Reduction::kUser
                          : static_cast<format::Reduction>(first + (found - kPredefined.begin()));
}

void broadcasts(Operation& op, const Data& data, int root) {
  const Role role(op, root);
  if (!role.is_root && !role.has_share) return;
  op.head.bytes = role.is_root ? op.reads(data) : op.writes(data);
}

void gathers(Operation& op, const Data& sent, const Blocks& received, int root) {
  const Role role(op, root);
  compare_sizes(
      op, received.equal, sent.buffer == MPI_IN_PLACE, [&](int peer) { return peer == root ? sent : Data(); },
      [&](int peer) { return role.is_root ? received[peer] : Data(); });
  if (role.has_share && sent.buffer != MPI_IN_PLACE) {
    set_share(op, received, sent);
    op.reads(sent);
  }
  if (!role.is_root) return;
  if (received.equal) op.head.bytes = size_of(received[0]);
  receives_blocks(op, received, sent.buffer == MPI_IN_PLACE);
}

void scatters(Operation& op, const Blocks& sent, const Data& received, int root) {
  const Role role(op, root);
  compare_sizes(
      op, sent.equal, received.buffer == MPI_IN_PLACE, [&](int peer) { return role.is_root ? sent[peer] : Data(); },
      [&](int peer) { return peer == root ? received : Data(); });
  if (role.has_share && received.buffer != MPI_IN_PLACE) {
    set_share(op, sent, received);
    op.writes(received);
  }
  if (!role.is_root) return;
  if (sent.equal) op.head.bytes = size_of(sent[0]);
  access_blocks(op, &Operation::reads, sent, peer_count(op));
}

void all_gather(Operation& op, const Data& sent, const Blocks& received) {
  const Data own = sent.buffer == MPI_IN_PLACE ? received[op.context->rank] : sent;
  compare_sizes(
      op, received.equal, false, [&](int) { return own; }, [&](int peer) { return received[peer]; });
  set_share(op, received, own);
  op.reads(own);
  receives_blocks(op, received, sent.buffer == MPI_IN_PLACE);
}

void passes_fortran_types(Invocation& /*call*/, const MPI_Fint* sent, const MPI_Fint* received) {
  if (kOpenMpi) fortran_types = {sent, received};
}

void all_exchange(Operation& op, Blocks sent, Blocks received) {
  if (kOpenMpi && received.types != nullptr) {
    std::tie(sent.fortran_types, received.fortran_types) = std::exchange(fortran_types, {});
  }
  op.overwrites_input = sent.buffer == MPI_IN_PLACE;
  if (received.equal) op.head.bytes = size_of(received[0]);
  if (!op.overwrites_input && (received.types == nullptr || !op.invocation->through_binding)) {
    compare_sizes(
        op, received.equal, false, [&](int peer) { return sent[peer]; }, [&](int peer) { return received[peer]; });
  }
  access_blocks(op, &Operation::reads, op.overwrites_input ? received : sent, peer_count(op));
  receives_blocks(op, received, sent.buffer == MPI_IN_PLACE);
}

void reduces(Operation& op, const void* sent, const Data& result, int root) {
  const Role role(op, root);
  if (role.is_root || role.has_share) op.head.bytes = size_of(result);
  if (role.has_share) contributes(op, sent, result);
  if (role.is_root) op.writes(result);
}

void all_reduce(Operation& op, const void* sent, const Data& result) {
  contributes(op, sent, result);
  op.head.bytes = op.writes(result);
}

void scans_exclusively(Operation& op, const void* sent, const Data& result) {
  all_reduce(op, sent, result);
  if (op.context->rank == 0) op.transfer.outputs.clear();
}

void reduces_and_scatters(Operation& op, const void* sent, const Blocks& shares) {
  const auto count_for = [&](int rank) { return shares.equal ? shares.count : shares.counts[rank]; };
  int64_t total = 0;
  for (int rank = 0; rank < op.context->local.size(); ++rank) total += count_for(rank);
  const Data own{shares.buffer, count_for(op.context->rank), shares.type};
  set_share(op, shares, own);
  contributes(op, sent, {shares.buffer, total, shares.type});
  op.writes(own);
}

void neighbors_gather(Operation& op, const Data& sent, const Blocks& received) {
  op.mix(size_of(sent));
  if (op.context->destinations > 0) op.reads(sent);
  receives_from_neighbors(op, received);
}

void neighbors_exchange(Operation& op, const Blocks& sent, const Blocks& received) {
  access_blocks(op, &Operation::reads, sent, op.context->destinations);
  receives_from_neighbors(op, received);
}

}  // namespace clauses
}  // namespace mpirr::journal::mpi
