@0xf2f591a7a62e046a;
# The manifest of a checkpoint; docs/formats.md describes the folder. Fields are only ever added.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("shoal::proto");

using import "parameter.capnp".Parameter;
using import "parameter.capnp".Section;

struct Manifest {
  version @0 :Int64;
  optimizerSteps @1 :Int64;
  trainerState @2 :Data;
  parameters @3 :List(Parameter);
  files @4 :List(ServerFile);  # By server rank.

  struct ServerFile {
    sections @0 :List(Section);  # In file order.
  }
}
