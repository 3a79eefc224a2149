#include "launch/job/data_settings.h"

#include "launch/job/checked_at.h"

namespace shoal::launch {
namespace {

std::vector<std::string> texts(const Value& value) {
  std::vector<std::string> result;
  for (const Value& item : value.one_or_more()) result.push_back(item.text());
  return result;
}

Cross read_cross(const Value& list) {
  if (list.type != Value::Type::kList) {
    list.fail_expecting(R"(a list of columns, as in crosses = [["user", "city"]])");
  }
  Cross cross;
  for (const Value& part : list.list()) {
    if (part.type == Value::Type::kTable) {
      part.expect_keys({"column", "boundaries"});
      cross.push_back({part.require("column").text(), part.require("boundaries").numbers()});
    } else {
      cross.push_back({part.text()});
    }
  }
  return cross;
}

FeatureSpec read_feature(const Value& table) {
  table.expect_keys({"columns", "transform", "missing", "clip", "namespace", "split", "length",
                     "factor", "boundaries", "buckets", "crosses", "first_index"});
  FeatureSpec spec;
  if (const Value* value = table.find("columns")) spec.columns = texts(*value);
  if (const Value* value = table.find("transform")) {
    const std::string& name = value->text();
    spec.transform = checked_at(*value, [&] { return parse_transform(name); });
  }
  if (const Value* value = table.find("missing")) spec.missing = value->finite_number();
  if (const Value* value = table.find("clip")) {
    const std::vector<double> ends = value->numbers();
    if (ends.size() != 2) value->fail("must be two numbers, such as [0, inf]");
    spec.clip = {ends[0], ends[1]};
  }
  if (const Value* value = table.find("namespace")) spec.name_space = value->text();
  if (const Value* value = table.find("split")) spec.split = value->text();
  if (const Value* value = table.find("length")) spec.length = value->integer(1);
  if (const Value* value = table.find("factor")) spec.factor = value->finite_number();
  if (const Value* value = table.find("boundaries")) spec.boundaries = value->numbers();
  if (const Value* value = table.find("buckets")) spec.buckets = value->integer(1);
  if (const Value* value = table.find("first_index")) spec.first_index = value->integer(0, 1);
  if (const Value* value = table.find("crosses")) {
    for (const Value& cross : value->list()) spec.crosses.push_back(read_cross(cross));
  }
  checked_at(table, [&] { check_feature_spec(table.name, spec); });
  return spec;
}

}  // namespace

DataConfig read_data(const Value& table, const Folders& folders) {
  table.expect_keys({"train", "eval", "holdout", "label", "positive", "shuffle", "follow", "names",
                     "inputs", "max_bad_rows", "classes", "weight_column"});
  DataConfig data{.train = folders.paths(table.require("train"))};
  if (const Value* value = table.find("eval")) data.eval = folders.paths(*value);
  if (const Value* value = table.find("holdout")) data.holdout = value->finite_number();
  if (const Value* value = table.find("shuffle")) data.shuffle = value->flag();
  if (const Value* value = table.find("follow")) data.follow = value->flag();
  if (const Value* value = table.find("names")) data.names = texts(*value);
  if (const Value* value = table.find("max_bad_rows")) data.max_bad_rows = value->integer(0);
  if (const Value* inputs = table.find("inputs")) {
    for (const Value& input : inputs->table()) data.inputs[input.name] = read_feature(input);
  }
  checked_at(table, [&] { check_data_config(data); });
  return data;
}

}  // namespace shoal::launch
