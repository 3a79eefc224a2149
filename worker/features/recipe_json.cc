#include <nlohmann/json.hpp>

#include <array>
#include <cmath>

#include "worker/features/recipe.h"
#include "worker/features/vocabulary.h"

namespace shoal {
namespace {

using Json = nlohmann::json;
using Vocabularies = std::vector<std::shared_ptr<const Vocabulary>>;

constexpr int kLatestVersion = 2;
constexpr std::array<std::string_view, 5> kLabelKinds = {"none", "binary", "class", "real",
                                                         "weight"};

template <typename T>
void put(Json& object, const char* key, const std::optional<T>& value) {
  if (value) object[key] = *value;
}

template <typename T>
void get(const Json& object, const char* key, std::optional<T>& value) {
  if (object.contains(key)) value = object[key].get<T>();
}

DType parse_dtype(const std::string& name) {
  for (const DType dtype :
       {DType::kFloat32, DType::kFloat64, DType::kBool, DType::kInt8, DType::kInt16, DType::kInt32,
        DType::kInt64, DType::kUint8, DType::kUint16, DType::kUint32, DType::kUint64,
        DType::kFloat16, DType::kBfloat16}) {
    if (format_as(dtype) == name) return dtype;
  }
  throw InputError("unknown dtype \"{}\"", name);
}

Json write_cross(const Cross& cross) {
  Json parts = Json::array();
  for (const CrossPart& part : cross) {
    put(parts.emplace_back(Json{{"column", part.column}}), "boundaries", part.boundaries);
  }
  return parts;
}

Cross read_cross(const Json& parts) {
  Cross cross;
  for (const Json& json : parts) {
    CrossPart& part = cross.emplace_back(CrossPart{json.at("column").get<std::string>()});
    get(json, "boundaries", part.boundaries);
  }
  return cross;
}

Json write_feature(const Feature& feature, Vocabularies& vocabularies) {
  const FeatureSpec& spec = feature.spec;
  Json json = {
      {"input", feature.input.name},
      {"dtype", format_as(feature.input.dtype)},
      {"shape", feature.input.shape},
      {"columns", std::vector(spec.columns.begin(), spec.columns.end() - std::ssize(spec.crosses))},
      {"transform", format_as(spec.transform)}};
  for (const Cross& cross : spec.crosses) json["crosses"].push_back(write_cross(cross));
  put(json, "table_rows", feature.input.table_rows);
  put(json, "missing", spec.missing);
  put(json, "clip", spec.clip);  // An infinite end is written as null.
  put(json, "namespace", spec.name_space);
  put(json, "split", spec.split);
  put(json, "length", spec.length);
  put(json, "factor", spec.factor);
  put(json, "boundaries", spec.boundaries);
  put(json, "buckets", spec.buckets);
  put(json, "first_index", spec.first_index);
  if (!feature.centers.empty()) json["centers"] = feature.centers;
  if (!feature.spreads.empty()) json["spreads"] = feature.spreads;
  if (!feature.quantiles.empty()) json["quantiles"] = feature.quantiles;
  if (feature.vocabulary) {
    const auto found = std::ranges::find(vocabularies, feature.vocabulary);
    json["vocabulary"] = found - vocabularies.begin();
    if (found == vocabularies.end()) vocabularies.push_back(feature.vocabulary);
  }
  return json;
}

Feature read_feature(const Json& json, const Vocabularies& vocabularies) {
  Feature feature;
  FeatureSpec& spec = feature.spec;
  json.at("input").get_to(feature.input.name);
  feature.input.dtype = parse_dtype(json.at("dtype").get<std::string>());
  json.at("shape").get_to(feature.input.shape);
  json.at("columns").get_to(spec.columns);
  spec.transform = parse_transform(json.at("transform").get<std::string>());
  for (const Json& cross : json.value("crosses", Json())) spec.crosses.push_back(read_cross(cross));
  get(json, "table_rows", feature.input.table_rows);
  get(json, "missing", spec.missing);
  if (json.contains("clip")) {
    const Json& low = json["clip"].at(0);
    const Json& high = json["clip"].at(1);
    spec.clip = {low.is_null() ? -HUGE_VAL : low.get<double>(),
                 high.is_null() ? HUGE_VAL : high.get<double>()};
  }
  get(json, "namespace", spec.name_space);
  get(json, "split", spec.split);
  get(json, "length", spec.length);
  get(json, "factor", spec.factor);
  get(json, "boundaries", spec.boundaries);
  get(json, "buckets", spec.buckets);
  get(json, "first_index", spec.first_index);
  // Holds a stored feature to the rules for a typed one.
  feature = Recipe::plan({feature.input}, {{feature.input.name, spec}}).features()[0];

  feature.centers = json.value("centers", feature.centers);
  feature.spreads = json.value("spreads", feature.spreads);
  feature.quantiles = json.value("quantiles", feature.quantiles);
  if (json.contains("vocabulary")) {
    const auto index = json["vocabulary"].get<size_t>();
    if (index >= vocabularies.size() || spec.transform != Transform::kVocabulary) {
      throw InputError("input '{}' cannot use vocabulary {}", feature.input.name, index);
    }
    feature.vocabulary = vocabularies[index];
  }
  return feature;
}

Json write_label(const LabelSpec& label) {
  Json json = {{"kind", kLabelKinds[static_cast<size_t>(label.type.kind)]},
               {"width", label.type.width},
               {"classes", label.type.classes},
               {"columns", label.columns}};
  put(json, "positive", label.positive);
  if (!label.classes.empty()) json["class_names"] = label.classes;
  return json;
}

LabelSpec read_label(const Json& json) {
  LabelSpec label;
  const auto kind = std::ranges::find(kLabelKinds, json.at("kind").get<std::string>());
  if (kind == kLabelKinds.end()) throw InputError("unknown kind of label");
  label.type.kind = static_cast<LabelKind>(kind - kLabelKinds.begin());
  json.at("width").get_to(label.type.width);
  json.at("classes").get_to(label.type.classes);
  json.at("columns").get_to(label.columns);
  get(json, "positive", label.positive);
  label.classes = json.value("class_names", label.classes);
  return label;
}

std::vector<LabelSpec> read_label_list(const Json& recipe, int version) {
  std::vector<LabelSpec> labels;
  for (const Json& json : version == 1 ? Json::array({recipe.at("label")}) : recipe.at("labels")) {
    LabelSpec label = read_label(json);
    if (label.type.kind != LabelKind::kNone) labels.push_back(std::move(label));
  }
  return Recipe::plan({}, {}, std::move(labels)).labels();
}

// Runs resume only under the same recipe text, so one that version 1 can express stays in that.
bool fits_first_version(const Recipe& recipe) {
  const std::vector<LabelSpec>& labels = recipe.labels();
  const bool is_one_label =
      labels.size() == 1 && labels[0].classes.empty() && labels[0].type.kind != LabelKind::kWeight;
  return (labels.empty() || is_one_label) &&
         std::ranges::all_of(recipe.features(), [](auto& it) { return it.spec.crosses.empty(); });
}

Recipe read_recipe(const Json& json) {
  const int version = json.at("version").get<int>();
  if (version < 1 || version > kLatestVersion) {
    throw InputError("it has version {}, and this Shoal reads up to version {}", version,
                     kLatestVersion);
  }
  Vocabularies vocabularies;
  for (const Json& list : json.at("vocabularies")) {
    std::vector<Vocabulary::Word> words;
    for (const Json& word : list) {
      words.push_back({word.at(0).get<std::string>(), word.at(1).get<std::string>()});
    }
    vocabularies.push_back(std::make_shared<Vocabulary>(std::move(words)));
  }
  std::vector<Feature> features;
  for (const Json& feature : json.at("features")) {
    features.push_back(read_feature(feature, vocabularies));
  }
  return {std::move(features), read_label_list(json, version),
          json.at("names").get<std::vector<std::string>>()};
}

}  // namespace

std::string Recipe::to_json() const {
  Json json = {{"version", fits_first_version(*this) ? 1 : kLatestVersion},
               {"names", names_},
               {"features", Json::array()},
               {"vocabularies", Json::array()}};
  if (json["version"] == 1) {
    json["label"] = write_label(labels_.empty() ? LabelSpec{} : labels_[0]);
  } else {
    json["labels"] = Json::array();
    for (const LabelSpec& label : labels_) json["labels"].push_back(write_label(label));
  }
  Vocabularies vocabularies;
  for (const Feature& feature : features_) {
    json["features"].push_back(write_feature(feature, vocabularies));
  }
  for (const auto& vocabulary : vocabularies) {
    Json& list = json["vocabularies"].emplace_back(Json::array());
    for (const auto& word : vocabulary->words()) {
      list.push_back(Json::array({word.name_space, word.text}));
    }
  }
  try {
    return json.dump();
  } catch (const Json::type_error& error) {
    throw InputError("names of inputs and columns must be UTF-8 ({})", error.what());
  }
}

Recipe Recipe::from_json(std::string_view json) {
  try {
    return read_recipe(Json::parse(json));
  } catch (const Json::exception& error) {
    throw InputError("the feature recipe is damaged: {}", error.what());
  } catch (const InputError& error) {
    throw InputError("cannot use the feature recipe: {}", error.what());
  }
}

}  // namespace shoal
