// What the C++ client has beyond the Python package, whose tests cover the rest: futures, threads
// and lifetimes.

#include <gmock/gmock.h>
#include <shoal/shoal.h>

#include <atomic>

#include "tests/ps/api/threaded_cluster.h"

namespace {

using namespace std::chrono_literals;
using shoal::Array;
using testing::Each;
using testing::ElementsAre;

const shoal::Choice kSgd = {"sgd", {{"lr", 1.0}}};

class PublicClient : public testing::Test {
 protected:
  shoal_test::ThreadedCluster cluster{3};
  shoal::Client client{cluster.address()};
  shoal::Parameter w = client.create("w", Array::zeros({2}), {.optimizer = kSgd});
};

TEST(PublicArray, ChecksItsShapeAndOwnsOrBorrows) {
  EXPECT_THROW(Array({2, 2}, std::vector<float>(3)), shoal::ShapeError);
  EXPECT_THROW(Array::zeros({-1}), shoal::InvalidArgumentError);
  const std::vector<float> values = {1, 2};
  const Array view = Array::view({2}, values);
  const Array owned = view.owned();
  EXPECT_EQ(view.data(), values.data());
  EXPECT_NE(owned.data(), values.data());
  EXPECT_EQ(owned.owned().data(), owned.data());
}

TEST_F(PublicClient, CallsTakeEffectInOrderWhetherTheyBlockOrNot) {
  std::vector<std::future<shoal::Value>> pulls;
  pulls.reserve(50);
  for (int i = 0; i < 50; ++i) {
    w.push_async(Array::full({2}, -1));
    pulls.push_back(w.pull_async());
  }
  w.set_buffer_async("value", Array::full({2}, 99));
  EXPECT_EQ(w.set_value_updated(), 51);
  for (int i = 0; i < 50; ++i) {
    const shoal::Value value = pulls[i].get();
    EXPECT_EQ(value.version, i + 1);
    EXPECT_THAT(value.to_vector(), Each(i + 1));
  }
  EXPECT_THAT(w.get_buffer_async("value").get().to_vector(), Each(99));
}

TEST_F(PublicClient, FuturesCarryTypedErrors) {
  auto unknown = client.parameter_async("nobody");
  auto dense = client.table_async("w");
  auto misshapen = w.push_async(Array::zeros({3}));
  auto conflicting = client.create_table_async("w", 2);
  auto late = w.wait_for_update_async(0, 10ms);
  EXPECT_THROW(unknown.get(), shoal::NotFoundError);
  EXPECT_THROW(dense.get(), shoal::InvalidArgumentError);
  EXPECT_THROW(misshapen.get(), shoal::ShapeError);
  EXPECT_THROW(conflicting.get(), shoal::ConflictError);
  EXPECT_THROW(late.get(), shoal::TimeoutError);
  EXPECT_THROW(shoal::connect(cluster.address()).pull({w}), shoal::InvalidArgumentError);
}

TEST_F(PublicClient, TablesHaveFuturesToo) {
  const shoal::Table table =
      client.create_table_async("t", 1, {.optimizer = kSgd, .init = {"constant"}}).get();
  table.push_async({4, 9}, Array({2, 1}, {-1.0F, -2.0F}));
  table.push_pooled_async({4, 9}, {.offsets = {0}}, Array::full({1, 1}, -1));
  auto mean = table.pull_pooled_async({4, 9}, {.offsets = {0}, .pooling = shoal::Pooling::kMean});
  EXPECT_THAT(table.pull_async({9, 4}).get().to_vector(), ElementsAre(3, 2));
  EXPECT_THAT(mean.get().to_vector(), ElementsAre(2.5));
  EXPECT_THAT(table.keys_async().get(), ElementsAre(4, 9));
  EXPECT_EQ(table.size_async().get(), 2);
}

TEST_F(PublicClient, TheLastHandleFinishesPendingCalls) {
  {
    const shoal::Parameter other = shoal::connect_async(cluster.address()).get().parameter("w");
    for (int i = 0; i < 20; ++i) other.push_async(Array::zeros({2}));
  }
  EXPECT_EQ(w.version(), 20);
}

TEST_F(PublicClient, ThreadsShareAClientWhileOthersWait) {
  auto last = w.wait_for_update_async(199);
  std::atomic<int64_t> heard = 0;
  const shoal::Subscription subscription = w.subscribe([&](int64_t version) {
    EXPECT_GE(w.pull().version, version);
    heard = version;
    heard.notify_all();
  });
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 50; ++i) {
          w.push(Array::full({2}, -1));
          const shoal::Value value = w.pull();
          EXPECT_THAT(value.to_vector(), Each(value.version));
        }
      });
    }
  }
  EXPECT_EQ(last.get(), 200);
  for (int64_t version = heard; version != 200; version = heard) heard.wait(version);
}

TEST_F(PublicClient, ASubscriptionKeepsWhatEndedIt) {
  const shoal::Subscription subscription = w.subscribe([](int64_t) { throw std::bad_cast(); });
  w.set_value_updated();
  while (subscription.active()) std::this_thread::sleep_for(1ms);
  EXPECT_THROW(std::rethrow_exception(subscription.error()), std::bad_cast);
}

TEST_F(PublicClient, ClosingEndsPendingCalls) {
  const shoal::Client worker(cluster.address(), {.workers = 2});
  const shoal::Parameter stuck = worker.parameter("w");
  stuck.push(Array::zeros({2}));
  auto pull = stuck.pull_async();
  auto wait = stuck.wait_for_update_async(5);
  EXPECT_EQ(pull.wait_for(50ms), std::future_status::timeout);
  worker.close();
  EXPECT_THROW(pull.get(), shoal::ConnectionError);
  EXPECT_THROW(wait.get(), shoal::ConnectionError);
  EXPECT_THROW(stuck.version(), shoal::ConnectionError);
}

}  // namespace
