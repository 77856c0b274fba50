# The fields of an rr trace that mpirr uses, where rr 5.6 to 5.9 put them. Cap'n Proto places a field by its number and
# type, and never moves it, so the unused ones hold places, and whatever follows the last may be left out.
@0xd3f2a6c41b87e905;
$import "/capnp/c++.capnp".namespace("mpirr::rr::wire");

# In the file `version`.
struct Header {
  cpu @0 :Int32;
  cpuidFaulting @1 :Bool;
  aborted @2 :Bool;
  unused3 @3 :Bool; unused4 @4 :Bool; unused5 @5 :Bool; unused6 @6 :Bool; unused7 @7 :Bool;
  forcedTicks @8 :Bool;
  unused9 @9 :Data;
  cpuidRecords @10 :Data;
}

# In `tasks`.
struct Task {
  event @0 :UInt64;
  thread @1 :Int32;
  parentOrStatus @2 :Int32;  # Of a clone, or of an exit.
  cloneFlags @3 :UInt32;
  unused4 @4 :UInt32;
  kind @5 :Kind;

  enum Kind { clone @0; exec @1; exit @2; }
}

# In `events`.
struct Frame {
  thread @0 :Int32;
  unused1 @1 :UInt16;
  kind @2 :Kind;
  unused3 @3 :UInt64;
  seconds @4 :Float64;
  writes @5 :List(Write);
  registers @6 :Registers;
  unused7 @7 :AnyPointer;
  signal @8 :Signal;  # Other kinds keep something else here.

  enum Kind {
    instructionTrap @0; patchSyscall @1; unused2 @2; unused3 @3; preemption @4; stackGrowth @5; signal @6; unused7 @7;
    unused8 @8; threadExit @9; bufferedSyscalls @10; syscall @11; patchAfterSyscall @12;
  }
  struct Write { unused0 @0 :UInt64; address @1 :UInt64; size @2 :UInt64; holes @3 :List(Hole); }
  struct Hole { offset @0 :UInt64; size @1 :UInt64; }
  struct Registers { bytes @0 :Data; }
  struct Signal { unused0 @0 :UInt16; isFault @1 :Bool; info @2 :Data; }
}

# In `mmaps`.
struct Mapping {
  event @0 :UInt64;
  start @1 :UInt64;
  end @2 :UInt64;
  device @3 :UInt64;
  inode @4 :UInt64;
  protection @5 :UInt32;
  flags @6 :UInt32;
  offset @7 :UInt64;
  mode @8 :UInt32;
  owner @9 :UInt32;
  group @10 :UInt32;
  source @11 :Source;
  size @12 :Int64;
  modified @13 :Int64;
  path @14 :Data;
  backing @15 :Data;

  enum Source { zeros @0; trace @1; file @2; }
}
