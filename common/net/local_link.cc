#include "common/net/local_link.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>

namespace shoal::net {
namespace {

constexpr size_t kMaxLoans = size_t{1} << 16;
constexpr size_t kMaxUnsent = 4096;
constexpr size_t kInputBytes = size_t{32} << 10;

std::atomic_ref<std::byte> receipt_at(const Segment& receipts, size_t number) {
  return std::atomic_ref(receipts.bytes()[number]);
}

// The arguments of sendmsg and recvmsg, with room for one descriptor.
struct SocketMessage {
  explicit SocketMessage(std::span<const std::byte> bytes)
      : data{const_cast<std::byte*>(bytes.data()), bytes.size()} {}

  iovec data;
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = CMSG_LEN(sizeof(int))};
};

ssize_t write_socket(int socket, std::span<const std::byte> bytes, const Segment* attached) {
  if (attached == nullptr) return ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  SocketMessage message(bytes);
  const int file = attached->descriptor();
  auto* control = new (message.control.data()) cmsghdr{
      .cmsg_len = CMSG_LEN(sizeof(file)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(control), &file, sizeof(file));
  return ::sendmsg(socket, &message.header, MSG_NOSIGNAL);
}

}  // namespace

struct LocalLink::Record {
  enum class Kind : uint32_t {
    kInline,    // A frame of `size` bytes, which follow.
    kLoan,      // A frame in a segment.
    kReceipts,  // Comes with the descriptor of the sender's receipts.
    kSegment,   // Comes with the descriptor of `segment`.
    kForget,    // The sender has freed `segment`.
  };

  Kind kind;
  uint32_t is_last = 0;  // Of the frames of its envelope.
  uint64_t size = 0;
  uint64_t segment = 0;
  uint64_t offset = 0;
  uint64_t receipt = 0;
};

// Borrowed frames keep the socket open: its hang-up tells the lender that nobody is reading.
struct LocalLink::Connection {
  Descriptor socket;
  std::shared_ptr<Segment> peer_receipts;
  pid_t process = ::getpid();

  // A forked child that cleans up must not speak for its parent.
  bool is_ours() const { return ::getpid() == process; }
};

class LocalLink::Borrowed {
 public:
  Borrowed(std::shared_ptr<Connection> connection, std::shared_ptr<Segment> segment, size_t receipt)
      : connection_(std::move(connection)), segment_(std::move(segment)), receipt_(receipt) {}
  ~Borrowed() {
    if (connection_->is_ours()) receipt_at(*connection_->peer_receipts, receipt_) = std::byte{1};
  }

 private:
  std::shared_ptr<Connection> connection_;
  std::shared_ptr<Segment> segment_;
  size_t receipt_;
};

LocalLink::LocalLink(Descriptor socket, std::shared_ptr<SharedHeap> heap)
    : connection_(std::make_shared<Connection>(Connection{std::move(socket)})),
      heap_(std::move(heap)),
      input_(kInputBytes) {}

LocalLink::~LocalLink() {
  if (connection_->is_ours()) ::shutdown(descriptor(), SHUT_WR);
}

int LocalLink::descriptor() const { return connection_->socket.get(); }

bool LocalLink::send(std::span<const Frame> frames) {
  if (ended_) return true;
  flush();
  if (unsent_.size() >= kMaxUnsent) return false;
  for (const Frame& frame : frames) {
    const bool is_last = &frame == &frames.back();
    if (frame.size() > kInlineBytes && lend(frame, is_last)) continue;
    write({Record::Kind::kInline, is_last, frame.size()});
    if (frame.size() <= kInlineBytes) {
      written_.insert(written_.end(), frame.bytes().begin(), frame.bytes().end());
    } else {
      queue_written();
      unsent_.push_back({frame});
    }
  }
  queue_written();
  flush();
  return true;
}

bool LocalLink::lend(Frame frame, bool is_last) {
  if (loans_.size() == kMaxLoans) return false;
  if (!receipts_) {
    receipts_ = Segment::create(kMaxLoans);
    if (!receipts_) return false;
    attach({Record::Kind::kReceipts}, receipts_);
  }
  std::optional<SharedHeap::Place> place = heap_->find(frame.bytes().data());
  if (!place || !frame.owner() || place->offset % 8 != 0) {
    const std::shared_ptr<void> block = heap_->allocate(frame.size());
    if (!block) return false;
    std::memcpy(block.get(), frame.bytes().data(), frame.size());
    frame = Frame({static_cast<const std::byte*>(block.get()), frame.size()}, block);
    place = heap_->find(block.get());
  }
  if (announced_.try_emplace(place->segment_id, place->segment).second) {
    attach({.kind = Record::Kind::kSegment, .segment = place->segment_id}, place->segment);
  }
  if (spare_receipts_.empty()) spare_receipts_.push_back(loans_.size());
  const size_t receipt = spare_receipts_.back();
  spare_receipts_.pop_back();
  write({Record::Kind::kLoan, is_last, frame.size(), place->segment_id, place->offset, receipt});
  loans_.push_back({receipt, std::move(frame)});
  return true;
}

void LocalLink::write(const Record& record) {
  const auto bytes = std::as_bytes(std::span(&record, 1));
  written_.insert(written_.end(), bytes.begin(), bytes.end());
}

void LocalLink::attach(const Record& record, std::shared_ptr<Segment> segment) {
  write(record);
  queue_written(std::move(segment));
}

void LocalLink::queue_written(std::shared_ptr<Segment> attached) {
  if (written_.empty()) return;
  unsent_.push_back({Frame::copy_of<std::byte>(written_), std::move(attached)});
  written_.clear();
}

void LocalLink::flush() {
  while (!unsent_.empty()) {
    auto& [bytes, attached] = unsent_.front();
    const ssize_t count = write_socket(descriptor(), bytes.bytes(), attached.get());
    if (count < 0 && errno == EAGAIN) return;
    if (count < 0) {
      // What the peer has sent can still be read, and the link ends after that.
      ::shutdown(descriptor(), SHUT_WR);
      unsent_.clear();
      return;
    }
    attached.reset();
    bytes = bytes.slice(count, bytes.size() - count);
    if (bytes.size() == 0) unsent_.pop_front();
  }
}

void LocalLink::collect_loans() {
  std::erase_if(loans_, [&](const Loan& loan) {
    const auto receipt = receipt_at(*receipts_, loan.receipt);
    if (receipt.load() == std::byte{0}) return false;
    receipt = std::byte{0};
    spare_receipts_.push_back(loan.receipt);
    return true;
  });
  if (ended_) return;
  std::erase_if(announced_, [&](const auto& entry) {
    if (!entry.second.expired()) return false;
    write({.kind = Record::Kind::kForget, .segment = entry.first});
    return true;
  });
  queue_written();
}

bool LocalLink::is_settled() const {
  pollfd hang_up{.fd = descriptor()};
  return loans_.empty() || ::poll(&hang_up, 1, 0) > 0;
}

void LocalLink::abandon() {
  ::shutdown(descriptor(), SHUT_WR);
  end();
}

void LocalLink::end() {
  ended_ = true;
  unsent_.clear();
  mapped_.clear();
  attached_.clear();
  arriving_.clear();
}

std::vector<std::vector<Frame>> LocalLink::read() {
  try {
    if (unfilled_.empty()) {
      input_size_ += read_into(std::span(input_).subspan(input_size_));
      parse();
    } else {
      unfilled_ = unfilled_.subspan(read_into(unfilled_));
      if (unfilled_.empty()) finish_frame();
    }
  } catch (const std::exception&) {
    abandon();
  }
  return std::exchange(arrived_, {});
}

size_t LocalLink::read_into(std::span<std::byte> space) {
  SocketMessage message(space);
  const ssize_t count = ::recvmsg(descriptor(), &message.header, MSG_CMSG_CLOEXEC);
  if (count <= 0) {
    if (count == 0 || errno != EAGAIN) end();
    return 0;
  }
  if (const cmsghdr* control = CMSG_FIRSTHDR(&message.header)) {
    int file = -1;
    std::memcpy(&file, CMSG_DATA(control), sizeof(file));
    attached_.emplace_back(file);
  }
  return count;
}

void LocalLink::parse() {
  std::span<const std::byte> input(input_.data(), input_size_);
  while (input.size() >= sizeof(Record)) {
    Record record{};
    std::memcpy(&record, input.data(), sizeof(record));
    input = input.subspan(sizeof(record));
    obey(record);
    const size_t count = std::min(input.size(), unfilled_.size());
    std::copy_n(input.begin(), count, unfilled_.begin());
    input = input.subspan(count);
    unfilled_ = unfilled_.subspan(count);
    if (unfilled_.empty()) finish_frame();
  }
  std::memmove(input_.data(), input.data(), input.size());
  input_size_ = input.size();
}

void LocalLink::obey(const Record& record) {
  is_last_frame_ = record.is_last != 0;
  switch (record.kind) {
    case Record::Kind::kInline:
      std::tie(arriving_.emplace_back(), unfilled_) = Frame::allocate<std::byte>(record.size);
      return;
    case Record::Kind::kLoan:
      arriving_.push_back(borrow(record));
      return;
    case Record::Kind::kReceipts:
      if (connection_->peer_receipts) break;
      connection_->peer_receipts = map_attached(Segment::Access::kWrite);
      return;
    case Record::Kind::kSegment:
      mapped_[record.segment] = map_attached(Segment::Access::kRead);
      return;
    case Record::Kind::kForget:
      mapped_.erase(record.segment);
      return;
  }
  throw PeerError("an unexpected record");
}

std::shared_ptr<Segment> LocalLink::map_attached(Segment::Access access) {
  if (attached_.empty()) throw PeerError("a segment without a descriptor");
  std::shared_ptr<Segment> segment = Segment::map(attached_.front(), access);
  attached_.pop_front();
  if (!segment) throw PeerError("a segment that cannot be mapped");
  return segment;
}

Frame LocalLink::borrow(const Record& record) const {
  const std::shared_ptr<Segment>& segment = mapped_.at(record.segment);
  const std::span<const std::byte> bytes = segment->bytes();
  const Segment* receipts = connection_->peer_receipts.get();
  if (receipts == nullptr || record.receipt >= receipts->bytes().size() || record.offset % 8 != 0 ||
      record.offset > bytes.size() || record.size > bytes.size() - record.offset) {
    throw PeerError("a loan that is out of bounds");
  }
  return {bytes.subspan(record.offset, record.size),
          std::make_shared<Borrowed>(connection_, segment, record.receipt)};
}

void LocalLink::finish_frame() {
  if (is_last_frame_ && !arriving_.empty()) arrived_.push_back(std::exchange(arriving_, {}));
}

}  // namespace shoal::net
