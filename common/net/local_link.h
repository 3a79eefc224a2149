#pragma once

#include <deque>
#include <map>

#include "common/net/shared_heap.h"

namespace shoal::net {

// A connection to a process on this host, driven by its owner's thread alone, so that a message
// wakes only its receiver. Short records go over a Unix socket. A large frame stays in the sender's
// heap, on loan, until the receiver marks a receipt in shared memory, which wakes nobody.
//
// Received frames may outlive the link, and be dropped on any thread.
class LocalLink {
 public:
  // Up to this size, the socket is cheaper than a loan.
  static constexpr size_t kInlineBytes = 1024;

  LocalLink(Descriptor socket, std::shared_ptr<SharedHeap> heap);
  LocalLink(const LocalLink&) = delete;
  LocalLink& operator=(const LocalLink&) = delete;
  // The peer may go on reading what it has borrowed, so close the heap first unless `is_settled`.
  ~LocalLink();

  int descriptor() const;

  // Queues the frames and writes what it can. False, with nothing queued, if too much is waiting.
  bool send(std::span<const Frame> frames);
  bool has_unsent() const { return !unsent_.empty(); }
  void flush();

  // Reads once, and returns the envelopes that this completes. Ends the link if the peer has closed
  // it or sends nonsense.
  std::vector<std::vector<Frame>> read();
  // Ends the link from this side.
  void abandon();
  bool has_ended() const { return ended_; }

  // Lets go of the frames that the peer has given back.
  void collect_loans();
  // Whether the peer can no longer be reading any of our memory.
  bool is_settled() const;

 private:
  struct Record;
  struct Connection;
  class Borrowed;

  struct Unsent {
    Frame bytes;
    std::shared_ptr<Segment> attached;
  };

  struct Loan {
    size_t receipt;
    Frame frame;
  };

  bool lend(Frame frame, bool is_last);
  void write(const Record& record);
  void attach(const Record& record, std::shared_ptr<Segment> segment);
  void queue_written(std::shared_ptr<Segment> attached = nullptr);

  void end();
  size_t read_into(std::span<std::byte> space);
  void parse();
  void obey(const Record& record);
  std::shared_ptr<Segment> map_attached(Segment::Access access);
  Frame borrow(const Record& record) const;
  void finish_frame();

  std::shared_ptr<Connection> connection_;
  std::shared_ptr<SharedHeap> heap_;
  bool ended_ = false;

  std::vector<std::byte> written_;  // Not yet in `unsent_`.
  std::deque<Unsent> unsent_;
  std::map<uint64_t, std::weak_ptr<Segment>> announced_;
  std::shared_ptr<Segment> receipts_;  // A byte for each loan, which the peer sets.
  std::vector<Loan> loans_;
  std::vector<size_t> spare_receipts_;

  std::vector<std::byte> input_;
  size_t input_size_ = 0;
  std::deque<Descriptor> attached_;
  std::map<uint64_t, std::shared_ptr<Segment>> mapped_;
  std::vector<Frame> arriving_;    // The envelope so far.
  std::span<std::byte> unfilled_;  // Of its newest frame.
  bool is_last_frame_ = false;
  std::vector<std::vector<Frame>> arrived_;
};

}  // namespace shoal::net
