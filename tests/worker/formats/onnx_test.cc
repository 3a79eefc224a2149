#include "worker/export/onnx.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"
#include "tests/support/programs.h"
#include "worker/graph/dynamic_table.h"
#include "worker/import/onnx/import.h"
#include "worker/runtime/session.h"

namespace shoal::testing {
namespace {

Graph lookup_graph() {
  return {.opset = 18,
          .inputs = {{"ids", DType::kInt64, {{{.symbol = "batch"}}}}},
          .outputs = {{"rows"}},
          .nodes = {{"Gather", "lookup", {"table", "ids"}, {"rows"}}}};
}

TEST(OnnxImport, RefusesEveryTruncationByName) {
  const TemporaryFolder folder;
  const std::string whole = read_file(fixture("exports/dropout.onnx"));
  for (size_t size = 0; size < whole.size(); ++size) {
    const Path path = folder.write("cut.onnx", std::string_view(whole).substr(0, size));
    ASSERT_THAT([&] { import_onnx(path); }, FailsWith("cut.onnx")) << size << " bytes";
  }
}

TEST(OnnxImport, ADamagedModelRunsOrIsRefused) {
  const TemporaryFolder folder;
  const std::string whole = read_file(fixture("exports/lossless.onnx"));
  int refused = 0;
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    std::string damaged = whole;
    damaged[random_bits(seed, 0) % whole.size()] ^= static_cast<char>(1 << seed % 8);
    try {
      Session(import_onnx(folder.write("damaged.onnx", damaged)), {})
          .run({{"x", random_tensor({3, 10}, 0)}});
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("damaged.onnx")) << "seed " << seed;
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

TEST(OnnxImport, NamesExternalDataThatIsMissingOrShort) {
  const TemporaryFolder folder;
  const Path model = folder.write("model.onnx", read_file(fixture("models/din/model_dynamo.onnx")));
  EXPECT_THAT([&] { import_onnx(model); }, FailsWith("model_dynamo.onnx.data", "No such file"));
  folder.write("model_dynamo.onnx.data", "short");
  EXPECT_THAT([&] { import_onnx(model); }, FailsWith("model_dynamo.onnx.data", "truncated"));
}

TEST(OnnxExport, StreamsALargeTableToExternalData) {
  const TemporaryFolder folder;
  const Tensor table = random_tensor({1'100'000, 16}, 3);
  Graph graph = lookup_graph();
  graph.initializers = {{"table", in_memory(table)}};
  export_onnx(graph, folder / "large.onnx");
  EXPECT_LT(std::filesystem::file_size(folder / "large.onnx"), 1000);
  const Tensor read = import_onnx(folder / "large.onnx").initializers[0].data->load();
  EXPECT_TRUE(std::ranges::equal(read.values<float>(), table.values<float>()));
}

TEST(OnnxExport, ADynamicTableMapsUnknownKeysAndPaddingToZeros) {
  const TemporaryFolder folder;
  Graph graph = lookup_graph();
  add_dynamic_table(graph, "table", in_memory(Tensor::vector<int64_t>({INT64_MIN, 5})),
                    in_memory(Tensor::vector<float>({1.5, 2.5})));
  export_onnx(graph, folder / "model.onnx");
  const std::vector<Tensor> rows =
      Session(import_onnx(folder / "model.onnx"), {})
          .run({{"ids", Tensor::vector<int64_t>({5, 0, 1, INT64_MIN})}});
  EXPECT_EQ(rows[0].to_vector<float>(), (std::vector<float>{2.5, 0, 0, 1.5}));
}

}  // namespace
}  // namespace shoal::testing
