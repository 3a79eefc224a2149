#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <zmq.hpp>

#include "bench/servers/contender.h"
#include "bench/servers/process.h"
#include "common/optimizer/update_rule.h"
#include "common/prefetch.h"

namespace shoal::bench {
namespace {

// Zeros on huge pages, which last as long as the process.
template <typename T>
std::span<T> huge_array(size_t count) {
  void* memory = ::mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  ::madvise(memory, count * sizeof(T), MADV_HUGEPAGE);
  return {static_cast<T*>(memory), count};
}

std::span<float> gradient_of(size_t count) {
  const std::span<float> gradient = huge_array<float>(count);
  std::ranges::fill(gradient, kGradient);
  return gradient;
}

void apply_sgd(const float* gradient, std::span<float> weights) {
  OptimizerConfig config = make_optimizer("sgd");
  config.lr = kLearningRate;
  UpdateRule(config, 1).apply(
      {.gradients = {&gradient, 1}, .values = weights.data(), .new_values = weights.data()}, 0,
      weights.size());
}

class BareCopies final : public Contender {
 public:
  std::span<const float> round(const std::vector<int64_t>&) override {
    std::ranges::copy(gradient_, staged_.begin());
    apply_sgd(staged_.data(), weights_);
    std::ranges::copy(weights_, pulled_.begin());
    return pulled_;
  }

 private:
  std::span<float> gradient_ = gradient_of(kDenseElements);
  std::span<float> staged_ = huge_array<float>(kDenseElements);
  std::span<float> weights_ = huge_array<float>(kDenseElements);
  std::span<float> pulled_ = huge_array<float>(kDenseElements);
};

// One exchange a round, with no header, and with no copy on sending or staging.
class BareZeroMq final : public Contender {
 public:
  BareZeroMq() {
    keep_freed_chunks();
    socket_.connect(server_.pipe().receive());
  }

  std::span<const float> round(const std::vector<int64_t>&) override {
    for (size_t i = 0; i < kChunks; ++i) send(socket_, chunk(gradient_, i));
    for (size_t i = 0; i < kChunks; ++i) {
      std::memcpy(chunk(pulled_, i).data(), receive(socket_).data(), kChunkBytes);
    }
    return pulled_;
  }

 private:
  static constexpr size_t kChunkBytes = size_t{1} << 20;
  static constexpr size_t kChunks = kDenseElements * sizeof(float) / kChunkBytes;

  static void keep_freed_chunks() {
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
  }

  static std::span<float> chunk(std::span<float> all, size_t index) {
    return all.subspan(index * all.size() / kChunks, all.size() / kChunks);
  }

  static void send(zmq::socket_t& socket, std::span<float> values) {
    socket.send(zmq::message_t(values.data(), kChunkBytes, nullptr), zmq::send_flags::none);
  }

  static zmq::message_t receive(zmq::socket_t& socket) {
    zmq::message_t message;
    if (!socket.recv(message)) throw Error("no chunk came");
    return message;
  }

  static void serve(const Pipe& parent) {
    keep_freed_chunks();
    zmq::context_t context;
    zmq::socket_t socket(context, zmq::socket_type::dealer);
    socket.bind("tcp://127.0.0.1:0");
    parent.send(socket.get(zmq::sockopt::last_endpoint));
    const std::span<float> weights = huge_array<float>(kDenseElements);
    while (true) {
      std::array<zmq::message_t, kChunks> staged;
      for (zmq::message_t& message : staged) message = receive(socket);
      for (size_t i = 0; i < kChunks; ++i) apply_sgd(staged[i].data<float>(), chunk(weights, i));
      for (size_t i = 0; i < kChunks; ++i) send(socket, chunk(weights, i));
    }
  }

  Process server_{serve};
  zmq::context_t context_;
  zmq::socket_t socket_{context_, zmq::socket_type::dealer};
  std::span<float> gradient_ = gradient_of(kDenseElements);
  std::span<float> pulled_ = huge_array<float>(kDenseElements);
};

using Row = std::array<float, kSparseTable.width>;

struct Record {
  Row weights;
  Row squares;
};

// Not the product's kernel, which also keeps the weights that it overwrites.
#ifdef __x86_64__
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
void apply_adagrad(std::span<Record* const> records, const float* __restrict gradient) {
  for (size_t i = 0; i < records.size(); ++i) {
    prefetch_rows_ahead(records, i, 0, sizeof(Record));
    auto& weights = records[i]->weights;
    auto& squares = records[i]->squares;
#pragma omp simd
    for (size_t j = 0; j < weights.size(); ++j) {
      squares[j] += gradient[j] * gradient[j];
      weights[j] -=
          static_cast<float>(kLearningRate) * gradient[j] / (std::sqrt(squares[j]) + 1e-10F);
    }
    gradient += weights.size();
  }
}

// An open-addressed index, at most half full, over rows that lie beside their optimizer state. It
// never grows, and it applies a repeated key twice instead of adding its gradients up.
class BareTable final : public Contender {
 public:
  BareTable() {
    int64_t row = 0;
    for (Record& record : huge_array<Record>(kSparseTable.rows)) {
      const int64_t key = key_of_row(row++);
      Slot& slot = find(key) = {key, &record};
      apply_adagrad({&slot.record, 1}, gradient_.data());
    }
  }

  std::span<const float> round(const std::vector<int64_t>& keys) override {
    locate(keys);
    for (size_t i = 0; i < kBatchKeys; ++i) {
      prefetch_rows_ahead<Record>(records_, i, 0, sizeof(Row));
      std::memcpy(&pulled_[i * kSparseTable.width], &records_[i]->weights, sizeof(Row));
    }
    locate(keys);
    apply_adagrad(records_, gradient_.data());
    return pulled_;
  }

 private:
  static constexpr size_t kSlots = std::bit_ceil<size_t>(2 * kSparseTable.rows);

  struct Slot {
    int64_t key;
    Record* record;
  };

  static size_t home(int64_t key) { return mix_bits(key) % kSlots; }

  Slot& find(int64_t key) const {
    size_t at = home(key);
    while (slots_[at].key != key && slots_[at].record != nullptr) at = (at + 1) % kSlots;
    return slots_[at];
  }

  void locate(const std::vector<int64_t>& keys) {
    for (size_t i = 0; i < kBatchKeys; ++i) homes_[i] = &slots_[home(keys[i])];
    for (size_t i = 0; i < kBatchKeys; ++i) {
      prefetch_rows_ahead<Slot>(homes_, i, 0, sizeof(Slot));
      records_[i] = find(keys[i]).record;
    }
  }

  std::span<Slot> slots_ = huge_array<Slot>(kSlots);
  std::span<float> gradient_ = gradient_of(kBatchKeys * kSparseTable.width);
  std::span<float> pulled_ = huge_array<float>(kBatchKeys * kSparseTable.width);
  std::vector<Slot*> homes_ = std::vector<Slot*>(kBatchKeys);
  std::vector<Record*> records_ = std::vector<Record*>(kBatchKeys);
};

}  // namespace

std::unique_ptr<Contender> bare_copies() { return std::make_unique<BareCopies>(); }

std::unique_ptr<Contender> bare_zeromq() { return std::make_unique<BareZeroMq>(); }

std::unique_ptr<Contender> bare_table() { return std::make_unique<BareTable>(); }

}  // namespace shoal::bench
