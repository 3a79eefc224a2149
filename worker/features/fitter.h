#pragma once

#include <memory>
#include <vector>

#include "worker/features/recipe.h"

namespace shoal {

// Fits a planned recipe to rows that arrive in pieces, in memory that does not grow with them.
// One thread at a time may use it.
class RecipeFitter {
 public:
  explicit RecipeFitter(const Recipe& plan);
  ~RecipeFitter();

  // Checks every row's inputs, throwing as Recipe::apply does, and learns from the rows whose
  // entry in `training` is true. The result does not depend on how the rows are cut into pieces.
  void observe(const Columns& columns, const std::vector<bool>& training);

  Recipe finish() const;

 private:
  class FeatureFitter;

  Recipe plan_;
  std::vector<FeatureFitter> features_;
};

}  // namespace shoal
