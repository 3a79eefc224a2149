#pragma once

#include "tests/support/files.h"
#include "tests/support/matchers.h"
#include "trainer/data/dataset.h"

namespace shoal::testing {

// A job with a number "x", a hashed "id" and a binary label "y", in a folder of its own.
class DataTest : public ::testing::Test {
 protected:
  DataTest() {
    request.config.shuffle = false;
    request.config.inputs["id"] = {.transform = Transform::kHash};
    request.inputs = {{"x", DType::kFloat32, {1}}, {"id", DType::kInt64, {}}};
    request.labels = {{{LabelKind::kBinary}, {"y"}}};
  }

  Dataset prepare(IfChanged if_changed = IfChanged::kRebuild) {
    prepare_dataset(request, folder / "cache", if_changed,
                    Log([this](Log::Level, std::string_view line) { log += line; }));
    return Dataset::open(folder / "cache");
  }

  Dataset prepare(std::string_view content, const Path& name = "train.csv") {
    request.config.train = {folder.write(name, content)};
    return prepare();
  }

  auto preparing(const std::string& content, const Path& name = "train.csv") {
    return [=, this] { prepare(content, name); };
  }

  // Rows whose x is their number.
  static std::string numbered_rows(int64_t begin, int64_t end) {
    std::string text = "x,id,y\n";
    for (int64_t i = begin; i < end; ++i) text += fmt::format("{},u{},{}\n", i, i % 7, i % 2);
    return text;
  }

  static Batch whole_epoch(const Dataset& dataset, int64_t epoch = 0) {
    return BatchReader(dataset).read_train(epoch, 0, dataset.train_rows());
  }

  // For comparing two batches.
  static auto values_of(const Batch& batch) {
    return std::tuple(batch.inputs.at("x").to_vector<float>(),
                      batch.inputs.at("id").to_vector<int64_t>(),
                      batch.labels[0].to_vector<float>(), batch.row_numbers);
  }

  TemporaryFolder folder;
  DataRequest request;
  std::string log;
};

}  // namespace shoal::testing
