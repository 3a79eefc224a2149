#pragma once

#include <optional>
#include <string>

namespace shoal::launch {

// Messages between the ranks of mpirun, in order between any two. For one thread. MPI ends the
// whole job on any error of its own.
class Ranks {
 public:
  struct Message {
    int sender = 0;
    std::string bytes;
  };

  virtual ~Ranks() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  // Neither waits. Sent messages move on during later calls of `receive`.
  virtual void send(int rank, std::string bytes) = 0;
  virtual std::optional<Message> receive() = 0;
  // Waits until all ranks call it. When a rank exits without it, mpirun ends the others.
  virtual void finalize() = 0;
};

// The module's one export. Initializes MPI. The caller owns the result.
extern "C" Ranks* shoal_open_ranks();

}  // namespace shoal::launch
