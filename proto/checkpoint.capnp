@0xf2f591a7a62e046a;
# What describes a checkpoint; docs/formats.md has the files. Fields are only ever added.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("shoal::proto");

using import "parameter.capnp".Parameter;
using import "parameter.capnp".ParameterState;

struct Manifest {
  version @0 :Int64;
  trainerState @2 :Data;
  parameters @3 :List(Parameter);
  states @5 :List(ParameterState);
  files @6 :List(ListedFile);  # The oldest first, and then by server rank.
  increments @7 :Int64;  # Since the last full checkpoint.

  struct ListedFile {
    name @0 :Text;
    size @1 :UInt64;
    checksum @2 :UInt64;  # Of its index.
  }

  # Only in format 1.
  optimizerSteps @1 :Int64;
  plainFiles @4 :List(PlainFile);  # By server rank.

  struct PlainFile {
    sections @0 :List(PlainSection);  # In file order.
  }

  struct PlainSection {
    parameter @0 :Int32;
    shard @1 :Int32;
    rows @2 :Int64;
  }
}

struct ServerIndex {
  version @0 :Int64;
  base @1 :UInt64;  # The checksum of the file that this one builds on, or 0.
  parameters @2 :List(Parameter);
  states @3 :List(ParameterState);
  regions @4 :List(Region);  # One for each parameter, in file order.

  struct Region {
    size @0 :UInt64;
    checksums @1 :List(UInt64);  # One for each block.
    sections @2 :List(ShardSection);  # In file order.
  }

  struct ShardSection {
    shard @0 :UInt8;
    planes @1 :UInt8;
    whole @2 :Bool;
    hasHistories @3 :Bool;
    rows @4 :UInt64;
    removed @5 :UInt64;
    candidates @6 :UInt64;
  }
}
