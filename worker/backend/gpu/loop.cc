#include "worker/backend/gpu/loop.h"

namespace shoal::gpu {
namespace {

// Keeps a kernel's registers, parameters and shared memory within bounds.
constexpr size_t kMostLoopTerms = 128;
constexpr size_t kMostLoopStores = 6;

Loop loop_over(const Expression& value, Axes order, Store store) {
  std::erase_if(order, [&](int64_t axis) { return value.shape[axis] == 1; });
  Loop loop{value.shape, std::move(order)};
  store.value = merge_terms(loop.terms, value.terms)[value.result];
  loop.stores = {std::move(store)};
  return loop;
}

bool reduce_same_axes(const Loop& a, const Loop& b) {
  const Store* x = a.first(Store::Kind::kReduce);
  const Store* y = b.first(Store::Kind::kReduce);
  return x == nullptr || y == nullptr ||
         std::ranges::equal(x->view.strides, y->view.strides,
                            [](int64_t s, int64_t t) { return (s == 0) == (t == 0); });
}

bool touches(const Loop& loop, int buffer) {
  return std::ranges::any_of(loop.terms, [&](auto& it) { return it.view.buffer == buffer; }) ||
         std::ranges::any_of(loop.stores, [&](auto& it) { return it.view.buffer == buffer; });
}

}  // namespace

const Store* Loop::first(Store::Kind kind) const {
  const auto found = std::ranges::find(stores, kind, &Store::kind);
  return found == stores.end() ? nullptr : &*found;
}

Loop store_loop(const Expression& value, const View& target) {
  return loop_over(broadcast(value, target.shape), target.memory_order(),
                   {.view = normalized(target)});
}

Loop reduce_loop(const Expression& value, Op op, const View& target) {
  return loop_over(value, value.preferred_order(),
                   {.kind = Store::Kind::kReduce, .view = expanded(target, value.shape), .op = op});
}

Loop scatter_loop(const Expression& value, const Expression& offset, Op op, const View& target) {
  Loop loop = loop_over(value, row_major_order(std::ssize(value.shape)),
                        {.kind = Store::Kind::kScatter, .view = target, .op = op});
  loop.stores[0].offset = merge_terms(loop.terms, offset.terms)[offset.result];
  return loop;
}

bool absorb(Loop& loop, const Loop& next) {
  if (loop.shape != next.shape || loop.order != next.order || !reduce_same_axes(loop, next) ||
      loop.first(Store::Kind::kScatter) != nullptr ||
      next.first(Store::Kind::kScatter) != nullptr ||
      loop.terms.size() + next.terms.size() > kMostLoopTerms ||
      loop.stores.size() + next.stores.size() > kMostLoopStores ||
      std::ranges::any_of(next.stores, [&](auto& it) { return touches(loop, it.view.buffer); })) {
    return false;
  }
  Loop merged = loop;
  bool spares_a_pass = false;
  std::vector<int> places;
  places.reserve(next.terms.size());
  for (Term term : next.terms) {
    for (int& operand : term.operands) operand = places[operand];
    const auto source = std::ranges::find(loop.stores, term.view.buffer,
                                          [](const Store& it) { return it.view.buffer; });
    if (source != loop.stores.end()) {
      // Only the element that the same thread has just worked out is there to be read.
      if (term.kind != Term::Kind::kLoad || source->kind != Store::Kind::kPlain ||
          source->view != term.view) {
        return false;
      }
      term = {.kind = Term::Kind::kCode, .code = "as_stored($0, $1)"};
      term.operands = {merge_terms(merged.terms, address(source->view).terms)[0], source->value};
      spares_a_pass = true;
    }
    places.push_back(
        static_cast<int>(std::ranges::find(merged.terms, term) - merged.terms.begin()));
    if (places.back() == std::ssize(merged.terms)) {
      merged.terms.push_back(std::move(term));
    } else if (term.reads_whole_array()) {
      spares_a_pass = true;
    }
  }
  if (!spares_a_pass) return false;
  for (Store store : next.stores) {
    store.value = places[store.value];
    merged.stores.push_back(std::move(store));
  }
  loop = std::move(merged);
  return true;
}

}  // namespace shoal::gpu
