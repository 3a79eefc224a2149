#include "launch/init/model_match.h"

#include <fmt/ranges.h>

#include "launch/init/model_feed.h"
#include "trainer/model/batch_probe.h"
#include "trainer/model/id_flow.h"
#include "worker/features/text.h"
#include "worker/program/integers.h"

namespace shoal::init {
namespace {

using Candidates = std::vector<ColumnProfile*>;

// One input, and the columns that it has been given.
struct Slot {
  ModelInput input;
  bool takes_ids = false;
  Candidates columns;
  bool is_guess = false;

  bool is_open() const { return columns.empty(); }
  bool has_any_width() const { return std::ranges::count(input.shape, -1) > 0; }
  int64_t width() const { return has_any_width() ? 0 : element_count(input.shape); }
};

int64_t total_width(const Candidates& columns) {
  int64_t width = 0;
  for (const ColumnProfile* column : columns) width += column->width();
  return width;
}

std::vector<std::string> names_of(const Candidates& columns) {
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const ColumnProfile* column : columns) names.push_back(column->name);
  return names;
}

// What is left of a name without its case, marks, numbering and plural, and a last word such as
// "id": "user_ids", "User" and "user_3" all give "user".
std::string stem_of(std::string_view name) {
  std::string stem = fmt::to_string(fmt::join(words_of(name), ""));
  stem.erase(stem.find_last_not_of("0123456789") + 1);
  for (const std::string_view ending : {"input", "s", "id"}) {
    if (stem.size() > ending.size() && stem.ends_with(ending))
      stem.resize(stem.size() - ending.size());
  }
  return stem;
}

class Matcher {
 public:
  Matcher(const Graph& model, std::vector<ColumnProfile>& columns) : model_(model) {
    for (ModelInput& input : model_inputs(model)) {
      const bool takes_ids = is_integer(input.dtype) && input.dtype != DType::kUint8;
      slots_.push_back({std::move(input), takes_ids});
    }
    for (ColumnProfile& column : columns) {
      if (!column.is_ignored) free_.push_back(&column);
    }
    all_ = free_;
  }

  std::vector<Slot> run() {
    by_name([](std::string_view name) { return std::string(name); });
    by_name([](std::string_view name) { return fmt::to_string(fmt::join(words_of(name), "")); });
    by_name(stem_of);
    place_arrays();
    place_lists();
    // Ids choose first, and take the integers that they lack from among the numbers.
    share_out(/*ids=*/true);
    share_out(/*ids=*/false);
    return std::move(slots_);
  }

 private:
  static bool fits(const Slot& slot, const Candidates& columns) {
    if (columns.empty()) return false;
    if (!slot.takes_ids && !std::ranges::all_of(columns, &ColumnProfile::is_numeric)) return false;
    if (columns.size() > 1 && std::ranges::any_of(columns, &ColumnProfile::is_list)) return false;
    if (slot.has_any_width() || columns[0]->is_list) return true;
    return columns[0]->is_sparse ? slot.width() >= total_width(columns)
                                 : slot.width() == total_width(columns);
  }

  void give(Slot& slot, const Candidates& columns) {
    slot.columns = columns;
    std::erase_if(free_, [&](ColumnProfile* it) { return std::ranges::count(columns, it) > 0; });
  }

  Candidates free_where(const auto& is_wanted) const {
    Candidates wanted;
    std::ranges::copy_if(free_, std::back_inserter(wanted),
                         [&](ColumnProfile* it) { return is_wanted(*it); });
    return wanted;
  }

  void by_name(const auto& simplify) {
    for (Slot& slot : slots_) {
      if (!slot.is_open()) continue;
      const std::string name = simplify(slot.input.name);
      const Candidates named =
          free_where([&](const ColumnProfile& it) { return simplify(it.name) == name; });
      if (fits(slot, named)) give(slot, named);
    }
  }

  void place_arrays() {
    for (Slot& slot : slots_) {
      const Candidates arrays = free_where([&](ColumnProfile& it) {
        const bool is_array = it.is_sparse || (it.width() > 1 && it.use != ColumnUse::kIdList &&
                                               it.use != ColumnUse::kLeftOut);
        const bool is_of_kind = slot.takes_ids ? it.numbers.are_integers : it.use != ColumnUse::kId;
        return is_array && is_of_kind && fits(slot, {&it});
      });
      if (!slot.is_open() || arrays.empty()) continue;
      give(slot, {arrays[0]});
      slot.is_guess = arrays.size() > 1;
    }
  }

  // A list goes to an input of any width, or else to one that the single ids are too few for.
  void place_lists() {
    for (ColumnProfile* list :
         free_where([](const auto& it) { return it.use == ColumnUse::kIdList; })) {
      const std::vector<Slot*> open = open_slots(true);
      const int64_t spare = needed_width(open) - total_width(free_where(is_single_id));
      const auto misfit = [&](const Slot* slot) {
        return slot->has_any_width() ? 0 : std::abs(slot->width() - spare);
      };
      const auto best = std::ranges::min_element(open, {}, misfit);
      if (best == open.end() || (spare <= 1 && !(*best)->has_any_width())) return;
      give(**best, {list});
      (*best)->is_guess = true;
    }
  }

  static bool is_single_id(const ColumnProfile& column) { return column.use == ColumnUse::kId; }

  std::vector<Slot*> open_slots(bool ids) {
    std::vector<Slot*> open;
    for (Slot& slot : slots_) {
      if (slot.is_open() && slot.takes_ids == ids) open.push_back(&slot);
    }
    return open;
  }

  static int64_t needed_width(const std::vector<Slot*>& slots) {
    int64_t width = 0;
    for (const Slot* slot : slots) width += slot->width();
    return width;
  }

  // 0 for a column of the kind wanted, more for one that might pass for it, and -1 for the rest.
  static int distance(const ColumnProfile& column, bool ids) {
    if (column.is_list || column.is_sparse) return -1;
    if (ids ? column.use == ColumnUse::kId
            : column.is_number() || column.use == ColumnUse::kVector) {
      return 0;
    }
    if (ids ? !column.numbers.are_integers : !column.is_numeric) return -1;
    return column.use == ColumnUse::kLeftOut || column.is_boolean ? 2 : 1;
  }

  // In the file's order.
  Candidates pool_for(bool ids, int64_t needed, bool takes_all) {
    Candidates pool = free_where([&](const ColumnProfile& it) { return distance(it, ids) >= 0; });
    // Of the ids, those that cannot be numbers come first. Few values make the likelier id.
    std::ranges::stable_sort(pool, {}, [&](const ColumnProfile* it) {
      const int far = distance(*it, ids);
      return std::tuple(far, ids && it->is_numeric,
                        far == 0 ? 0
                        : ids    ? it->distinct
                                 : -it->distinct);
    });
    size_t count = 0;
    for (int64_t width = 0; count < pool.size(); ++count) {
      if (width >= needed && !(takes_all && distance(*pool[count], ids) == 0)) break;
      width += pool[count]->width();
    }
    pool.resize(count);
    std::ranges::sort(pool);
    return pool;
  }

  void share_out(bool ids) {
    std::vector<Slot*> open = open_slots(ids);
    const bool takes_all = std::ranges::any_of(open, &Slot::has_any_width);
    std::ranges::stable_partition(open, [](const Slot* slot) { return !slot->has_any_width(); });
    const Candidates natural = free_where([&](const auto& it) { return distance(it, ids) == 0; });
    const Candidates pool = pool_for(ids, needed_width(open), takes_all);
    auto next = pool.begin();
    for (Slot* slot : open) {
      Candidates share;
      for (; next != pool.end() && (slot->has_any_width() || total_width(share) < slot->width());
           ++next) {
        share.push_back(*next);
      }
      if (!fits(*slot, share)) fail(*slot, share);
      give(*slot, share);
      slot->is_guess = open.size() > 1 || pool != natural;
    }
  }

  [[noreturn]] void fail(const Slot& slot, const Candidates& share) const {
    std::vector<std::string> inputs;
    inputs.reserve(model_.inputs.size());
    for (const ValueInfo& input : model_.inputs) {
      inputs.push_back(fmt::format("'{}' {} {}", input.name, input.dtype, describe_shape(input)));
    }
    throw InputError(
        "{}: no columns fill input '{}', which takes {} ({} a row); {}. The "
        "inputs are {}, and all the columns {}. Name columns like the inputs, or write "
        "[data.inputs] "
        "by hand",
        model_.source, slot.input.name, slot.takes_ids ? "ids" : "numbers",
        slot.has_any_width() ? "any number" : fmt::to_string(slot.width()),
        share.empty() ? "no free column is of that kind"
                      : fmt::format("the free columns of that kind give {}: {}", total_width(share),
                                    some_of(names_of(share))),
        fmt::join(inputs, ", "), some_of(names_of(all_), 20));
  }

  const Graph& model_;
  std::vector<Slot> slots_;
  Candidates all_;
  Candidates free_;
};

// Equal ids in two inputs of one table are taken to name the same thing, as an item and a history
// of items do.
void share_namespaces(const Graph& model, std::vector<InputPlan>& plans) {
  std::map<std::set<std::string>, std::vector<InputPlan*>> by_tables;
  for (InputPlan& plan : plans) {
    const bool has_keys =
        plan.spec.transform == Transform::kHash || plan.spec.transform == Transform::kVocabulary;
    if (!has_keys || plan.spec.columns.size() > 1) continue;
    by_tables[trace_ids(model, plan.name, false).tables].push_back(&plan);
  }
  for (const auto& [tables, sharers] : by_tables) {
    if (tables.empty() || sharers.size() < 2) continue;
    for (InputPlan* plan : sharers) plan->spec.name_space = sharers[0]->spec.columns[0];
  }
}

void note_use(ColumnProfile& column, const Slot& slot) {
  if (slot.takes_ids) {
    column.use = column.is_list ? ColumnUse::kIdList : ColumnUse::kId;
  } else {
    column.use = column.width() > 1 ? ColumnUse::kVector : ColumnUse::kNumber;
  }
  column.reason = fmt::format("for input '{}'", slot.input.name);
}

}  // namespace

std::vector<InputPlan> inputs_as_made(const Graph& model, const std::vector<ColumnProfile>& columns,
                                      int64_t rows) {
  const auto is_used = [](const ColumnProfile& it) { return it.use != ColumnUse::kLeftOut; };
  if (model.producer != "shoal" || std::ranges::none_of(columns, is_used)) return {};
  std::vector<InputPlan> plans = plan_inputs(columns, rows);
  const auto is_same = [](const InputPlan& plan, const ModelInput& input) {
    return plan.name == input.name && plan.row_shape == input.shape;
  };
  if (!std::ranges::equal(plans, model_inputs(model), is_same)) return {};
  for (InputPlan& plan : plans) {
    for (const Initializer& table : model.initializers) {
      if (plan.role != Role::kBuckets || !table.name.ends_with(plan.name + ".table")) continue;
      plan.spec.buckets = table.data->row_count() / plan.row_shape[0];
    }
  }
  return plans;
}

std::vector<InputPlan> match_inputs(const Graph& model, std::vector<ColumnProfile>& columns,
                                    const Log& log) {
  const std::vector<Slot> slots = Matcher(model, columns).run();
  std::vector<InputPlan> plans;
  plans.reserve(slots.size());
  for (const Slot& slot : slots) {
    InputPlan& plan = plans.emplace_back(
        feed_input(model, slot.input, slot.takes_ids, {slot.columns.begin(), slot.columns.end()}));
    if (!slot.is_guess) continue;
    plan.comment += fmt::format("{}CHECK: these columns are a guess, by their kind and order.",
                                plan.comment.empty() ? "" : "\n");
    log.warn("the model does not say which columns input '{}' takes; the job guesses {}", plan.name,
             some_of(plan.spec.columns));
  }
  share_namespaces(model, plans);
  for (ColumnProfile& column : columns) {
    if (column.use != ColumnUse::kLeftOut) column.reason = "no input of the model has room for it";
    column.use = ColumnUse::kLeftOut;
  }
  for (const Slot& slot : slots) {
    for (ColumnProfile* column : slot.columns) note_use(*column, slot);
  }
  return plans;
}

}  // namespace shoal::init
