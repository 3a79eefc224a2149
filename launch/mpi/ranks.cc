// A module of its own, because loading libmpi would slow the start of every command.

#include "launch/mpi/ranks.h"

#include <mpi.h>

#include <list>
#include <utility>

namespace shoal::launch {
namespace {

constexpr int kTag = 0;

class MpiRanks final : public Ranks {
 public:
  MpiRanks() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void send(int rank, std::string bytes) override {
    Outgoing& message = outgoing_.emplace_back(Outgoing{std::move(bytes), MPI_REQUEST_NULL});
    MPI_Isend(message.bytes.data(), static_cast<int>(message.bytes.size()), MPI_BYTE, rank, kTag,
              MPI_COMM_WORLD, &message.request);
  }

  // Probes, because MPI's blocking calls spin on a core that a worker needs.
  std::optional<Message> receive() override {
    outgoing_.remove_if([](Outgoing& message) {
      int sent = 0;
      MPI_Test(&message.request, &sent, MPI_STATUS_IGNORE);
      return sent != 0;
    });
    int found = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, kTag, MPI_COMM_WORLD, &found, &status);
    if (found == 0) return std::nullopt;
    int size = 0;
    MPI_Get_count(&status, MPI_BYTE, &size);
    Message message{status.MPI_SOURCE, std::string(size, '\0')};
    MPI_Recv(message.bytes.data(), size, MPI_BYTE, message.sender, kTag, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    return message;
  }

  void finalize() override {
    for (Outgoing& message : outgoing_) MPI_Wait(&message.request, MPI_STATUS_IGNORE);
    MPI_Finalize();
  }

 private:
  struct Outgoing {
    std::string bytes;
    MPI_Request request;
  };

  int rank_ = 0;
  int size_ = 0;
  std::list<Outgoing> outgoing_;
};

}  // namespace

Ranks* shoal_open_ranks() { return new MpiRanks; }

}  // namespace shoal::launch
