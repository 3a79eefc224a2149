#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "worker/features/column.h"
#include "worker/features/feature_spec.h"

namespace shoal {

class Vocabulary;

// How one model input is made: its spec, and what fitting learned.
struct Feature {
  // Fitting replaces symbolic dimensions by the data's.
  ModelInput input;
  // `columns` is expanded, ends with the crosses' names and is never empty. `length` is set
  // whenever `split` is.
  FeatureSpec spec;
  // The next three have an entry for each number of a row, or for each column of lists.
  // Standardize and min-max scale give (x - center) / spread.
  std::vector<double> centers;
  std::vector<double> spreads;
  std::vector<std::vector<double>> quantiles;
  std::shared_ptr<const Vocabulary> vocabulary;  // Shared by features with a common namespace.

  // Those that it reads from the data. A column may come twice.
  std::vector<std::string> raw_columns() const;
  const std::string& namespace_of(const std::string& column) const {
    return spec.name_space ? *spec.name_space : column;
  }
  const std::string& namespace_of(std::string&& column) const = delete;
};

// What a loss reads beside the model's output: its labels, or the rows' weights.
struct LabelSpec {
  LabelType type;
  std::vector<std::string> columns;     // Never empty. Before planning they may hold ranges.
  std::optional<std::string> positive;  // The label that counts as 1; a number as its text.
  std::vector<std::string> classes;     // Their names. Empty: labels are the classes' numbers.
};

// Turns raw columns into a model's inputs, in training and in serving alike. Immutable; any thread
// may use it.
class Recipe {
 public:
  Recipe() = default;
  Recipe(std::vector<Feature> features, std::vector<LabelSpec> labels,
         std::vector<std::string> names);

  // Matches `specs` to the model; an input with no entry reads the column of its own name. Throws
  // InputError for an entry that the model lacks or cannot take. Transforms that learn from the
  // data then need a RecipeFitter. With no specs, this serves a model that has no stored recipe.
  static Recipe plan(const std::vector<ModelInput>& inputs, const FeatureSpecs& specs = {},
                     std::vector<LabelSpec> labels = {},
                     const std::vector<std::string>& names = {});

  // Versioned. `from_json` throws InputError for a damaged recipe or a later version.
  std::string to_json() const;
  static Recipe from_json(std::string_view json);

  const std::vector<Feature>& features() const { return features_; }
  // Throws InputError if the recipe does not make `input`.
  const Feature& feature(std::string_view input) const;
  const std::vector<LabelSpec>& labels() const { return labels_; }
  // The columns of files with no header; empty when files have one.
  const std::vector<std::string>& names() const { return names_; }
  // Those that `apply` reads, each once.
  std::vector<std::string> columns() const;
  // Those that only training needs.
  std::vector<std::string> label_columns() const;

  // The recipe for these inputs alone.
  Recipe restricted_to(const std::vector<std::string>& inputs) const;

  // A tensor [rows, ...] for each input; it may share a column's bytes. These two throw RowError
  // for a bad value, and InputError for a column that is absent or has the wrong width.
  NamedTensors apply(const Columns& columns) const;
  std::vector<Tensor> read_labels(const Columns& columns) const;

 private:
  std::vector<Feature> features_;
  std::vector<LabelSpec> labels_;
  std::vector<std::string> names_;
};

}  // namespace shoal
