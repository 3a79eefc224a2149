#include "launch/init/model_feed.h"

#include "trainer/model/id_flow.h"
#include "trainer/model/parameters.h"
#include "worker/features/field.h"

namespace shoal::init {
namespace {

using Sources = std::vector<const ColumnProfile*>;

bool has_whole_integers(const ColumnProfile* column) {
  return column->is_numeric && column->numbers.are_integers && column->numbers.gaps == 0;
}

// Several columns that share a table must have been given ranges of their own.
bool are_row_numbers(Sources columns, int64_t table_rows) {
  if (!std::ranges::all_of(columns, has_whole_integers)) return false;
  std::ranges::sort(columns, {}, [](const ColumnProfile* it) { return it->numbers.low; });
  double taken = -1;
  for (const ColumnProfile* column : columns) {
    if (column->numbers.low <= taken) return false;
    taken = column->numbers.high;
  }
  return taken < static_cast<double>(table_rows);
}

// An array under the input's own name was made for it, and its columns may each have a table.
bool was_made_for(const Graph& model, const ModelInput& input, const Sources& columns) {
  if (columns[0]->name != input.name || columns[0]->width() == 1) return false;
  return std::ranges::any_of(trace_ids(model, input.name, false).tables, [&](const auto& table) {
    return are_row_numbers(columns, model.find_initializer(table)->data->row_count());
  });
}

bool can_hash(const Graph& model, const ModelInput& input) {
  if (input.dtype != DType::kInt64) return false;
  try {
    plan_parameters(model, {input.name});
    return true;
  } catch (const InputError&) {
    return false;
  }
}

void feed_ids(const Graph& model, const ModelInput& input, const Sources& columns,
              InputPlan& plan) {
  if (!input.table_rows) {
    const auto unfit = std::ranges::find_if(columns, [](const ColumnProfile* it) {
      return !it->is_numeric || !it->numbers.are_integers;
    });
    if (unfit != columns.end()) {
      const Node* node = trace_ids(model, input.name, false).computation;
      throw InputError(
          "{}: input '{}' needs integers, because {}, but column '{}' has other values. Number "
          "them, or let the model look the input up in a table as it is",
          model.source, input.name,
          node != nullptr ? node->describe() + " computes with it" : "it reaches no table",
          (*unfit)->name);
    }
    plan.spec.missing = 0;
    plan.comment = "The model computes with these integers, so it gets them as they are.";
  } else if (are_row_numbers(columns, *input.table_rows) || was_made_for(model, input, columns)) {
    plan.comment = "Taken for the numbers of a table's rows. For other ids: transform = \"hash\"";
  } else if (columns.size() == 1 && columns[0]->is_boolean && *input.table_rows > 1) {
    plan.spec.missing = *input.table_rows > 2 ? 2 : 0;
    plan.comment = "False picks the table's row 0, and true row 1.";
  } else if (can_hash(model, input)) {
    plan.spec.transform = Transform::kHash;
    plan.comment = "Each id gets a new row, so the rows in the model's file are not used.";
  } else {
    plan.spec.transform = Transform::kVocabulary;
    plan.comment = fmt::format("The commonest ids get the table's {} rows.", *input.table_rows);
  }
}

void feed_numbers(const ModelInput& input, const Sources& columns, InputPlan& plan) {
  const ColumnProfile& first = *columns[0];
  const bool is_array = columns.size() == 1 && (first.width() > 1 || first.is_list);
  // An array of floats under the input's own name was made for it.
  const bool is_ready = is_array && first.name == input.name && !first.numbers.are_integers;
  if (is_ready || (!is_floating(input.dtype) && !is_half(input.dtype))) {
    plan.spec.missing = 0;
    return;
  }
  plan.spec = is_array ? vector_spec(first) : FeatureSpec{.transform = Transform::kStandardize};
  const auto has_other_gaps = [](const auto* it) { return it->numbers.gaps > 0 && !it->is_mark(); };
  if (std::ranges::any_of(columns, &ColumnProfile::is_mark) &&
      std::ranges::none_of(columns, has_other_gaps)) {
    plan.spec.missing = 0;
  }
  if (plan.spec.transform != Transform::kNone) {
    plan.comment = "Remove the transform if the model expects the numbers as they are.";
  }
}

}  // namespace

InputPlan feed_input(const Graph& model, const ModelInput& input, bool takes_ids,
                     const Sources& columns) {
  InputPlan plan{.name = input.name};
  if (takes_ids) {
    feed_ids(model, input, columns, plan);
  } else {
    feed_numbers(input, columns, plan);
  }
  int64_t width = 0;
  for (const ColumnProfile* column : columns) {
    plan.spec.columns.push_back(column->name);
    width += column->width();
  }
  const ColumnProfile& first = *columns[0];
  const bool is_fixed = std::ranges::count(input.shape, -1) == 0;
  if (is_fixed) width = element_count(input.shape);
  if (first.is_list) {
    plan.spec.split = first.separator;
    plan.spec.length = width;
  }
  const bool keeps_shape = !is_fixed && columns.size() == 1 && !first.is_list &&
                           first.row_shape.size() == input.shape.size();
  plan.row_shape = keeps_shape ? first.row_shape : filled_shape({input, plan.spec}, width);
  return plan;
}

}  // namespace shoal::init
