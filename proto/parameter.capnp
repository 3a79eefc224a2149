@0x9fa03f55719e83a9;
# What the wire and checkpoints have in common. Fields are only ever added.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("shoal::proto");

struct Optimizer {
  enum Kind {
    sgd @0; adagrad @1; adam @2; adamw @3; assign @4; rmsprop @5; ftrl @6; rowwiseAdagrad @7;
    lamb @8;
  }

  kind @0 :Kind;
  lr @1 :Float64;
  weightDecay @2 :Float64;
  momentum @3 :Float64;
  dampening @4 :Float64;
  nesterov @5 :Bool;
  lrDecay @6 :Float64;
  initialAccumulatorValue @7 :Float64;
  eps @8 :Float64;
  beta1 @9 :Float64;
  beta2 @10 :Float64;
  amsgrad @11 :Bool;
  alpha @12 :Float64;
  centered @13 :Bool;
  l1 @14 :Float64;
  l2 @15 :Float64;
  beta @16 :Float64;
  schedule @17 :RateSchedule;
}

struct RateSchedule {
  enum Decay { constant @0; linear @1; cosine @2; step @3; }

  decay @0 :Decay;
  warmupSteps @1 :Int64;
  totalSteps @2 :Int64;
  endFactor @3 :Float64;
  stepSize @4 :Int64 = 1;
  gamma @5 :Float64 = 0.1;
  startStep @6 :Int64;
}

struct RowInit {
  enum Kind { normal @0; uniform @1; constant @2; }

  kind @0 :Kind;
  mean @1 :Float64;
  std @2 :Float64;
  low @3 :Float64;
  high @4 :Float64;
  value @5 :Float64;
}

struct TableOptions {
  enum Eviction { none @0; oldest @1; rarest @2; }
  enum Storage { float32 @0; float16 @1; bfloat16 @2; }

  admitAfter @0 :Int64 = 1;
  maxAge @1 :Int64;  # For this and the next two, 0 is no limit.
  maxRows @2 :Int64;
  maxBytes @3 :Int64;
  evict @4 :Eviction;
  storage @5 :Storage;
}

struct Parameter {
  enum Kind { dense @0; staticTable @1; dynamicTable @2; }

  name @0 :Text;
  kind @1 :Kind;
  shape @2 :List(Int64);
  optimizer @3 :Optimizer;
  init @4 :RowInit;
  seed @5 :UInt64;
  paddingRow @6 :Int64 = -1;  # -1: none, unless `padsMinusOne`.
  table @7 :TableOptions;
  lod @8 :List(List(Int64));
  padsKeyZero @9 :Bool = true;
  padsMinusOne @10 :Bool;
}

struct ParameterState {
  version @0 :Int64;
  optimizerSteps @1 :Int64;
}
