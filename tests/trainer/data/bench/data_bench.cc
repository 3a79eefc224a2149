// Times the pre-pass and the reader on rows of 13 numbers, 26 ids and a label.
//   data_bench write FILE.npz|FILE.csv ROWS
//   data_bench read FILE.npz|FILE.csv

#include <sys/resource.h>

#include <cmath>
#include <ctime>
#include <iterator>

#include "common/npz/npz.h"
#include "common/random.h"
#include "tests/support/files.h"
#include "trainer/data/dataset.h"

namespace shoal {
namespace {

constexpr int64_t kNumbers = 13;
constexpr int64_t kIds = 26;
constexpr int64_t kBatchRows = 4096;

void write_rows(const Path& path, int64_t rows) {
  const Tensor dense(DType::kFloat32, {rows, kNumbers});
  const Tensor ids(DType::kInt64, {rows, kIds});
  const Tensor labels(DType::kFloat32, {rows});
  uint64_t counter = 0;
  const auto draw = [&] { return unit_interval(random_bits(0, counter++)); };
  for (float& value : dense.values<float>()) value = static_cast<float>(draw());
  for (int64_t& id : ids.values<int64_t>()) id = static_cast<int64_t>(std::pow(400'000, draw()));
  for (float& label : labels.values<float>()) label = draw() < 0.5 ? 0 : 1;
  if (path.extension() == ".npz") {
    write_npz(path, {{"dense", dense}, {"ids", ids}, {"label", labels}});
    return;
  }
  std::string text;
  const auto out = std::back_inserter(text);
  for (int64_t row = 0; row < rows; ++row) {
    fmt::format_to(out, "{}", labels.values<float>()[row]);
    for (const float value : dense.values<float>().subspan(row * kNumbers, kNumbers)) {
      fmt::format_to(out, ",{:.4f}", value);
    }
    for (const int64_t id : ids.values<int64_t>().subspan(row * kIds, kIds)) {
      fmt::format_to(out, ",{:08x}", id);
    }
    text += '\n';
  }
  write_file_atomically(path, text);
}

DataRequest request_for(const Path& path) {
  DataRequest request{
      .config = {.train = {path}},
      .inputs = {{"dense", DType::kFloat32, {kNumbers}}, {"ids", DType::kInt64, {kIds}}},
      .labels = {{{LabelKind::kBinary}, {"label"}}}};
  if (path.extension() == ".npz") return request;
  request.config.names = {"label", "I{1..13}", "C{1..26}"};
  request.config.inputs = {
      {"dense", {.columns = {"I{1..13}"}, .transform = Transform::kStandardize}},
      {"ids", {.columns = {"C{1..26}"}, .transform = Transform::kHash}}};
  return request;
}

// `work` returns how many rows it dealt with.
template <typename Work>
void report(std::string_view name, const Work& work) {
  const std::clock_t start = std::clock();
  const auto rows = static_cast<double>(work());
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("{:<24} {:6.2f}M rows per CPU second, peak {} MiB\n", name, rows / seconds / 1e6,
             usage.ru_maxrss / 1024);
}

// As the first of `workers` workers.
int64_t read_epoch(const Dataset& dataset, int workers) {
  BatchReader reader(dataset);
  int64_t rows = 0;
  for (int64_t begin = 0; begin + kBatchRows <= dataset.train_rows(); begin += kBatchRows) {
    rows += reader.read_train(0, begin, begin + kBatchRows / workers).rows();
  }
  return rows;
}

void time_reading(const Path& path) {
  const testing::TemporaryFolder cache;
  report("pre-pass", [&] {
    prepare_dataset(request_for(path), cache.path(), IfChanged::kRebuild, Log());
    return Dataset::open(cache.path()).train_rows();
  });
  const Dataset dataset = Dataset::open(cache.path());
  report("shuffled, only worker", [&] { return read_epoch(dataset, 1); });
  report("shuffled, one of two", [&] { return read_epoch(dataset, 2); });
}

}  // namespace
}  // namespace shoal

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() == 3 && arguments[0] == "write") {
    shoal::write_rows(arguments[1], std::stoll(arguments[2]));
  } else if (arguments.size() == 2 && arguments[0] == "read") {
    shoal::time_reading(std::filesystem::absolute(arguments[1]));
  } else {
    fmt::print(stderr, "usage: data_bench write FILE ROWS | data_bench read FILE\n");
    return 2;
  }
  return 0;
}
