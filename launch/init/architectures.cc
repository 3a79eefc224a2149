#include "launch/init/architectures.h"

#include <fmt/ranges.h>

#include <array>

#include "launch/init/network.h"

namespace shoal::init {
namespace {

constexpr int64_t kLargeData = 500'000;
constexpr int64_t kPlaceholderRows = 256;
constexpr double kEmbeddingDeviation = 0.01;
constexpr int kCrossLayers = 2;
// Past this width a cross layer's matrix is the product of two thin ones.
constexpr int64_t kWidestFullCross = 512;
constexpr int64_t kCrossRank = 128;
// So that an untrained model predicts about the labels' mean.
constexpr double kHeadGain = 0.1;

// A vector for each id, bucket and list of a row: [batch, count, width].
struct Fields {
  std::string name;
  int64_t count = 0;
  int64_t width = 0;

  explicit operator bool() const { return count > 0; }
};

class ModelMaker {
 public:
  ModelMaker(const std::vector<InputPlan>& inputs, int64_t outputs, int64_t rows, uint64_t seed)
      : net_(seed),
        inputs_(inputs),
        outputs_(outputs),
        embedding_width_(rows < kLargeData ? 8 : 16),
        hidden_(rows < kLargeData ? Shape{128, 64} : Shape{256, 128}) {
    std::vector<Matrix> numbers;
    for (const InputPlan& input : inputs) {
      const bool is_numbers = input.role == Role::kNumbers;
      const bool is_float = is_numbers || input.role == Role::kListWeights;
      net_.input(input.name, is_float ? DType::kFloat32 : DType::kInt64, input.row_shape);
      if (is_numbers) numbers.push_back(numbers_of(input));
    }
    numbers_ = net_.concatenate(numbers);
  }

  // A weight for each number, id and bucket.
  std::string linear() {
    const Fields weights = look_up("linear", outputs_, 0);
    return net_.add(
        {weights ? net_.sum(weights.name, 1, false) : "",
         numbers_ ? net_.linear_without_bias("linear.numbers", numbers_, outputs_, 0).name : "",
         net_.weight("linear.bias", {outputs_}, 0)});
  }

  // Guo et al., 2017: a factorization machine and a perceptron that share their embeddings.
  std::string deepfm() {
    const Fields fields = embeddings();
    const Matrix deep = net_.perceptron("deep", with_numbers(fields), hidden_);
    return net_.add({linear(), pairwise_term(fields),
                     net_.linear_without_bias("head", deep, outputs_, kHeadGain).name});
  }

  // Wang et al., 2021, in the parallel form: x' = x0 * (W x + b) + x beside a perceptron.
  std::string dcn() {
    const Matrix first = with_numbers(embeddings());
    Matrix crossed = first;
    for (int i = 0; i < kCrossLayers; ++i) {
      const std::string layer = fmt::format("cross.{}", i);
      const Matrix source = first.width > kWidestFullCross
                                ? net_.linear_without_bias(layer + ".down", crossed, kCrossRank, 1)
                                : crossed;
      const Matrix mixed = net_.linear(layer, source, first.width, kHeadGain);
      crossed.name = net_.add({net_.op("Mul", {first.name, mixed.name}), crossed.name});
    }
    const Matrix deep = net_.perceptron("deep", first, hidden_);
    return net_.linear("head", net_.concatenate({crossed, deep}), outputs_, kHeadGain).name;
  }

  // Naumov et al., 2019: the numbers become one more embedding, and a perceptron gets that with the
  // dot products of all pairs. Without numbers, that embedding is the same for all rows.
  std::string dlrm() {
    const Fields fields = embeddings();
    const Matrix bottom =
        numbers_ ? net_.perceptron("bottom", numbers_, {hidden_[1], bottom_width(fields)})
                 : constant_bottom(fields);
    const Matrix top = net_.perceptron(
        "top", net_.concatenate({bottom, fields ? dot_products(bottom, fields) : Matrix{}}),
        hidden_);
    return net_.linear("head", top, outputs_, kHeadGain).name;
  }

  Graph finish(const std::string& result, const Target& target) {
    if (target.task == Task::kRegression) {
      const std::string scaled = net_.op("Mul", {result, net_.number(target.spread)});
      net_.output("prediction", "Identity",
                  {net_.add({scaled, net_.number(target.center)}), outputs_});
    } else if (target.task == Task::kBinary) {
      const Matrix logit{net_.add({result, net_.number(target.center)}), outputs_};
      net_.output("logit", "Identity", logit);
      net_.output("probability", "Sigmoid", logit);
    } else {
      net_.output("logit", "Identity", {result, outputs_});
      net_.output("probability", "Softmax", {result, outputs_});
    }
    return net_.finish();
  }

 private:
  Matrix numbers_of(const InputPlan& input) {
    Matrix numbers{input.name, element_count(input.row_shape)};
    if (input.row_shape.size() > 1) numbers.name = net_.op("Flatten", {numbers.name});
    if (input.centers.empty()) return numbers;
    numbers.name = net_.op("Sub", {numbers.name, net_.constant(Tensor::vector(input.centers))});
    numbers.name = net_.op("Div", {numbers.name, net_.constant(Tensor::vector(input.spreads))});
    return numbers;
  }

  Fields embeddings() { return look_up("embedding", embedding_width_, kEmbeddingDeviation); }

  // Each input has a table NAME.INPUT.table: a static one for buckets, and otherwise a dynamic one.
  Fields look_up(const std::string& name, int64_t width, double deviation) {
    std::vector<Matrix> parts;  // Here a width counts fields.
    for (const InputPlan& input : inputs_) {
      if (input.role == Role::kNumbers || input.role == Role::kListWeights) continue;
      const int64_t count = input.row_shape[0];
      const std::string table_name = fmt::format("{}.{}.table", name, input.name);
      if (input.role == Role::kBuckets) {
        const int64_t buckets = input.spec.buckets.value_or(0);
        const std::string table = net_.weight(table_name, {count * buckets, width}, deviation);
        parts.push_back({net_.op("Gather", {table, bucket_rows(input, buckets)}), count});
        continue;
      }
      const std::string table = net_.weight(table_name, {kPlaceholderRows, width}, deviation);
      const std::string rows = net_.op("Gather", {table, input.name});
      parts.push_back(input.role == Role::kIds ? Matrix{rows, count}
                                               : Matrix{pooled(rows, input), 1});
    }
    const Matrix all = net_.concatenate(parts);
    return {all.name, all.width, width};
  }

  // Each column's buckets count from 0, and follow the last column's in the table.
  std::string bucket_rows(const InputPlan& input, int64_t buckets) {
    Shape starts(input.row_shape[0]);
    for (int64_t i = 0; i < std::ssize(starts); ++i) starts[i] = i * buckets;
    return net_.add({input.name, net_.integers(starts)});
  }

  // The weighted sum, or else the sum over the root of the count, so that short and long lists
  // weigh alike. Padding has key 0, whose row is zeros.
  std::string pooled(const std::string& rows, const InputPlan& list) {
    if (!list.weights.empty()) {
      const std::string factors = net_.op("Unsqueeze", {list.weights, net_.integers({2})});
      return net_.sum(net_.op("Mul", {rows, factors}), 1, true);
    }
    const std::string is_padding = net_.op("Equal", {list.name, net_.integers({0})});
    const std::string ones = net_.op("Where", {is_padding, net_.number(0), net_.number(1)});
    const std::string count = net_.op("Max", {net_.sum(ones, 1, true), net_.number(1)});
    const std::string root = net_.op("Unsqueeze", {net_.op("Sqrt", {count}), net_.integers({2})});
    return net_.op("Div", {net_.sum(rows, 1, true), root});
  }

  Matrix with_numbers(const Fields& fields) {
    if (!fields) return numbers_;
    return net_.concatenate(
        {{net_.op("Flatten", {fields.name}), fields.count * fields.width}, numbers_});
  }

  std::string squared(const std::string& value) { return net_.op("Mul", {value, value}); }

  // The dot products of all pairs of embeddings, in linear time: half the square of the sum less
  // the sum of the squares. A number's embedding is its value times a learned vector.
  std::string pairwise_term(const Fields& fields) {
    std::vector<std::string> sums;
    std::vector<std::string> squares;
    if (fields) {
      sums.push_back(net_.sum(fields.name, 1, false));
      squares.push_back(net_.sum(squared(fields.name), 1, false));
    }
    if (numbers_) {
      const std::string vectors =
          net_.weight("embedding.numbers", {numbers_.width, embedding_width_}, kEmbeddingDeviation);
      sums.push_back(net_.op("MatMul", {numbers_.name, vectors}));
      squares.push_back(net_.op("MatMul", {squared(numbers_.name), squared(vectors)}));
    }
    const std::string twice = net_.op("Sub", {squared(net_.add(sums)), net_.add(squares)});
    const Matrix pairs{net_.op("Mul", {twice, net_.number(0.5)}), embedding_width_};
    // One sum for all classes would cancel in the softmax, so each weighs the terms its own way.
    if (outputs_ > 1) return net_.linear_without_bias("pairs", pairs, outputs_, 1).name;
    return net_.sum(pairs.name, 1, true);
  }

  // With no embeddings to match, there is no need for so narrow a layer.
  int64_t bottom_width(const Fields& fields) const { return fields ? fields.width : hidden_[1]; }

  Matrix constant_bottom(const Fields& fields) {
    const std::string zeros = net_.op("Mul", {net_.sum(fields.name, 1, false), net_.number(0)});
    return {net_.add({zeros, net_.weight("bottom.bias", {fields.width}, 1)}), fields.width};
  }

  Matrix dot_products(const Matrix& bottom, const Fields& fields) {
    const std::string first = net_.op("Unsqueeze", {bottom.name, net_.integers({1})});
    const Matrix all = net_.concatenate({{first, 1}, {fields.name, fields.count}});
    const std::string turned = net_.op("Transpose", {all.name}, {{"perm", Shape{0, 2, 1}}});
    const std::string products = net_.op("Flatten", {net_.op("MatMul", {all.name, turned})});
    Shape below_diagonal;
    below_diagonal.reserve(all.width * (all.width - 1) / 2);
    for (int64_t row = 1; row < all.width; ++row) {
      for (int64_t column = 0; column < row; ++column) {
        below_diagonal.push_back(row * all.width + column);
      }
    }
    return {net_.op("Gather", {products, net_.integers(below_diagonal)}, {{"axis", int64_t{1}}}),
            std::ssize(below_diagonal)};
  }

  Network net_;
  const std::vector<InputPlan>& inputs_;
  int64_t outputs_;
  int64_t embedding_width_;
  Shape hidden_;
  Matrix numbers_;  // All of them, side by side.
};

}  // namespace

std::optional<Architecture> parse_architecture(std::string_view name) {
  const std::string plain = fmt::to_string(fmt::join(words_of(name), ""));
  if (plain == "logistic" || plain == "logisticregression" || plain == "lr" || plain == "linear") {
    return Architecture::kLogistic;
  }
  if (plain == "deepfm") return Architecture::kDeepFm;
  if (plain == "dcn" || plain == "dcnv2") return Architecture::kDcn;
  if (plain == "dlrm") return Architecture::kDlrm;
  return std::nullopt;
}

std::string_view format_as(Architecture architecture) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"logistic regression", "DeepFM", "DCN-v2", "DLRM"});
  return kNames[static_cast<size_t>(architecture)];
}

Graph make_model(Architecture architecture, const std::vector<InputPlan>& inputs,
                 const Target& target, int64_t rows, uint64_t seed) {
  constexpr std::array kBodies = {&ModelMaker::linear, &ModelMaker::deepfm, &ModelMaker::dcn,
                                  &ModelMaker::dlrm};
  ModelMaker maker(inputs, target.outputs, rows, seed);
  const std::string result = (maker.*kBodies[static_cast<size_t>(architecture)])();
  return maker.finish(result, target);
}

}  // namespace shoal::init
