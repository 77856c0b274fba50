// A phase of messages between random ranks. Each takes its own in one of the ways that leave a choice to MPI.
#include <pthread.h>

enum { kPool = 4, kMostSends = 24, kLarge = 70000, kThreads = 3, kTags = 2 };
enum Ending { kWaitany, kTestany, kWaitsome, kTestsome, kWaitall, kTestall, kPeek, kTestLast, kEndings };
enum Taking { kRecv, kSendrecv, kMprobe, kImprobe, kCancel, kIrecvPool, kPersistentPool, kProbe, kIprobe, kTakings };

struct Share {
  MPI_Comm comm;
  uint64_t dice;
  int sends, receives;
  int peers[kMostSends];
  enum Taking taking;
  int fails_at;  // After so many messages, unless that is 0.
  uint64_t seen;
};

static void fail(void);

static void see_message(struct Share* share, const char* data, const MPI_Status* status) {
  int size = 0;
  MPI_Get_count(status, MPI_BYTE, &size);
  see(status->MPI_SOURCE);
  see(status->MPI_TAG);
  see(size);
  see_bytes(data, size);
  if (--share->fails_at == 0) fail();
}

// Ends at least one of the active requests, and says which.
static int end_some(enum Ending how, int count, MPI_Request* requests, const int* active, int* ended,
                    MPI_Status* statuses) {
  int found = 0;
  int last = count - 1;
  while (!active[last]) --last;
  switch (how) {
    case kWaitany: MPI_Waitany(count, requests, ended, statuses); return 1;
    case kTestany:
      while (MPI_Testany(count, requests, ended, &found, statuses), !found) idle();
      return 1;
    case kWaitsome: MPI_Waitsome(count, requests, &found, ended, statuses); return found;
    case kTestsome:
      while (MPI_Testsome(count, requests, &found, ended, statuses), !found) idle();
      return found;
    case kPeek:
      while (MPI_Request_get_status(requests[last], &found, statuses), !found) idle();
      MPI_Wait(&requests[*ended = last], statuses);
      return 1;
    case kTestLast:
      while (MPI_Test(&requests[*ended = last], &found, statuses), !found) idle();
      return 1;
    case kWaitall: MPI_Waitall(count, requests, statuses); break;
    default:
      while (MPI_Testall(count, requests, &found, statuses), !found) idle();
  }
  found = 0;
  for (int i = 0; i < count; ++i) {
    if (active[i]) statuses[found] = statuses[i], ended[found++] = i;
  }
  return found;
}

static void take_in_pool(struct Share* share, char (*data)[kLarge]) {
  const int is_persistent = share->taking == kPersistentPool;
  MPI_Request requests[kPool];
  int active[kPool] = {0};
  for (int i = 0; i < kPool; ++i) {
    requests[i] = MPI_REQUEST_NULL;
    if (is_persistent) MPI_Recv_init(data[i], kLarge, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, share->comm, &requests[i]);
  }
  for (int posted = 0, left = share->receives; left > 0;) {
    for (int i = 0; i < kPool && posted < share->receives; ++i) {
      if (active[i]) continue;
      active[i] = 1, ++posted;
      is_persistent ? MPI_Start(&requests[i])
                    : MPI_Irecv(data[i], kLarge, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, share->comm, &requests[i]);
    }
    dawdle();
    int ended[kPool];
    MPI_Status statuses[kPool];
    const int count = end_some(roll(&share->dice, kEndings), kPool, requests, active, ended, statuses);
    for (int i = 0; i < count; ++i, --left) {
      active[ended[i]] = 0;
      see(ended[i]);
      see_message(share, data[ended[i]], &statuses[i]);
    }
  }
  for (int i = 0; is_persistent && i < kPool; ++i) MPI_Request_free(&requests[i]);
}

static void take_one(struct Share* share, char* data) {
  const MPI_Comm comm = share->comm;
  MPI_Status status;
  MPI_Message message;
  MPI_Request request;
  int found = 0;
  switch (share->taking) {
    case kRecv: MPI_Recv(data, kLarge, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status); break;
    case kSendrecv:
      MPI_Sendrecv(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, data, kLarge, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm,
                   &status);
      break;
    case kMprobe:
      MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &message, &status);
      MPI_Mrecv(data, kLarge, MPI_BYTE, &message, &status);
      break;
    case kImprobe:
      while (MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, &message, &status), !found) idle();
      MPI_Imrecv(data, kLarge, MPI_BYTE, &message, &request);
      while (MPI_Test(&request, &found, &status), !found) idle();
      break;
    case kCancel:
      for (int cancelled = 1; cancelled; see(cancelled)) {
        MPI_Irecv(data, kLarge, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
        dawdle();
        MPI_Request_get_status(request, &found, &status);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
      }
      break;
    default:
      if (share->taking == kProbe) MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
      while (share->taking == kIprobe && (MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, &status), !found))
        idle();
      MPI_Recv(data, kLarge, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, comm, &status);
  }
  see_message(share, data, &status);
}

static void* exchange(void* argument) {
  struct Share* share = argument;
  seen = share->seen;
  char(*out)[kLarge] = calloc(kMostSends, kLarge), (*in)[kLarge] = calloc(kPool, kLarge);
  MPI_Request sends[kMostSends];
  int active[kMostSends];
  for (int i = 0; i < share->sends; ++i) {
    const int size = roll(&share->dice, 12) == 0 ? kLarge : 8 * roll(&share->dice, 3);
    const int tag = roll(&share->dice, kTags);
    see(i);
    memcpy(out[i], &seen, sizeof seen);
    dawdle();
    active[i] = size == kLarge || roll(&share->dice, 3) != 0;
    sends[i] = MPI_REQUEST_NULL;
    if (!active[i]) {
      MPI_Bsend(out[i], size, MPI_BYTE, share->peers[i], tag, share->comm);
    } else {
      (roll(&share->dice, 4) == 0 ? MPI_Issend : MPI_Isend)(out[i], size, MPI_BYTE, share->peers[i], tag, share->comm,
                                                            &sends[i]);
    }
  }
  const int has_pool = share->taking == kIrecvPool || share->taking == kPersistentPool;
  if (has_pool) take_in_pool(share, in);
  for (int i = 0; !has_pool && i < share->receives; ++i) dawdle(), take_one(share, in[0]);
  for (int i = 0; i < share->sends; ++i) {
    while (active[i]) {
      int ended[kMostSends];
      MPI_Status statuses[kMostSends];
      const int count = end_some(roll(&share->dice, kEndings), share->sends, sends, active, ended, statuses);
      for (int j = 0; j < count; ++j) active[ended[j]] = 0, see(ended[j]);
    }
  }
  free(in), free(out);
  share->seen = seen;
  return NULL;
}

// Threads share all envelopes. They leave out the plain probes, whose message another might take.
static void send_messages(MPI_Comm comm, uint64_t dice, int threads, int fails) {
  int rank = 0, size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  struct Share shares[kThreads] = {{0}};
  const int favourite = roll(&dice, size);
  for (int sender = 0, received = 0; sender < size; ++sender) {
    for (int left = 4 + roll(&dice, kMostSends - 4); left > 0; --left) {
      const int peer = roll(&dice, 2) ? favourite : (sender + 1 + (int)roll(&dice, size - 1)) % size;
      struct Share* own = &shares[roll(&dice, threads)];
      if (peer == sender) continue;
      if (sender == rank) own->peers[own->sends++] = peer;
      if (peer == rank) ++shares[received++ % threads].receives;
    }
  }
  pthread_t workers[kThreads];
  for (int i = threads - 1; i >= 0; --i) {
    struct Share* share = &shares[i];
    share->comm = comm;
    share->dice = dice + rank * 7919 + i;
    share->seen = seen + i;
    share->taking = roll(&share->dice, threads > 1 ? kProbe : kTakings);
    // A rerun cannot know what a persistent wildcard took, unless it was completed.
    if (fails && share->taking == kPersistentPool) share->taking = kIrecvPool;
    if (fails && rank == favourite && i == 0) share->taking = kIrecvPool, share->fails_at = (share->receives + 1) / 2;
    i > 0 ? (void)pthread_create(&workers[i], NULL, exchange, share) : (void)exchange(share);
  }
  if (fails && rank == favourite) fail();
  for (int i = 1; i < threads; ++i) pthread_join(workers[i], NULL), see(shares[i].seen);
}
