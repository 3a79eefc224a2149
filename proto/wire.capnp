@0xae18ff3da36d1542;
# The first frame of every message. Tensors follow it as raw frames.
# ps/protocol/message.h says what each message means. Fields are only ever added.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("shoal::proto");

using import "parameter.capnp".Parameter;
using import "parameter.capnp".Section;

struct Header {
  protocol @0 :UInt32;
  id @1 :UInt64;

  union {
    done @2 :Void;
    failure @3 :Failure;

    join @4 :Join;
    welcome @5 :Welcome;
    ready @6 :Int32;
    gather @7 :Gather;
    leave @8 :Int32;
    shutdown @9 :Void;

    create @10 :Create;
    fill @11 :Fill;
    start @12 :Void;
    save @13 :Save;
    saved @14 :Saved;

    pull @15 :Pull;
    values @16 :Outcome;
    push @17 :Push;
    vote @18 :Vote;
    decision @19 :Decision;

    probe @20 :Void;
    absent @21 :List(Int32);
  }
}

struct Failure {
  enum Kind { refused @0; input @1; io @2; other @3; }

  kind @0 :Kind;
  text @1 :Text;
}

struct Join {
  isServer @0 :Bool;
  rank @1 :Int32;
  address @2 :Text;
}

struct Welcome {
  workers @0 :Int32;
  servers @1 :List(Text);
  owners @2 :List(Int32);
  epoch @3 :UInt64;
}

struct Gather {
  worker @0 :Int32;
  round @1 :Int64;
}

struct Create {
  parameters @0 :List(Parameter);
  checkpoint @1 :Text;
}

struct Fill {
  parameter @0 :Int32;
  begin @1 :Int64;
  end @2 :Int64;
}

struct Save {
  version @0 :Int64;
  path @1 :Text;
}

struct Saved {
  optimizerSteps @0 :Int64;
  sections @1 :List(Section);
}

struct Pull {
  worker @0 :Int32;
  version @1 :Int64;
  readOnly @2 :Bool;
  fingerprint @3 :UInt64;
  parameters @4 :List(Int32);
}

struct Outcome {
  rows @0 :Int64;
  lossSum @1 :Float64;
  stop @2 :Bool;
  aborted @3 :Bool;
  tensor @4 :Text;
  worker @5 :Int32;
}

struct Push {
  worker @0 :Int32;
  step @1 :Int64;
  rows @2 :Int64;
  lossSum @3 :Float64;
  stop @4 :Bool;
  parameters @5 :List(Int32);
  epoch @6 :UInt64;
}

struct Fault {
  worker @0 :Int32;
  parameter @1 :Int32;
}

struct Vote {
  server @0 :Int32;
  step @1 :Int64;
  fault @2 :Fault;  # Null: none.
}

struct Decision {
  step @0 :Int64;
  fault @1 :Fault;  # Null: commit.
}
