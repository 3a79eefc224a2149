#pragma once

#include <map>
#include <span>
#include <vector>

#include "ps/client/router.h"
#include "ps/codec/compression.h"
#include "ps/codec/error_feedback.h"

namespace shoal::ps {

// Cuts a client's gradients into one Push for each server, compresses them and checks that they are
// finite. It keeps what top-k holds back.
class PushPacker {
 public:
  explicit PushPacker(Compression compression) : compression_(compression) {}

  // `push` has no parts yet, and `rates` has one for each gradient or none. If a gradient is not
  // finite, the messages name the first such parameter and carry no frames. Throws as Router::route
  // does, and InputError for a parameter that comes twice.
  std::vector<Message> pack(const Router& router, Push push, std::span<const Gradient> gradients,
                            std::span<const double> rates = {});

  // Drops what top-k holds back, for a parameter whose values have been replaced.
  void forget(int parameter) {
    dense_feedback_.erase(parameter);
    row_feedback_.erase(parameter);
  }

 private:
  // Returns false if a value is not finite.
  bool add(const Router& router, Route route, std::span<const float> values, double rate,
           std::vector<Message>& messages);
  // Returns how the values are to be encoded.
  Compression::Kind thin_out(const Router& router, Route& route, std::span<const float>& values);

  Compression compression_;
  // By parameter.
  std::map<int, DenseErrorFeedback> dense_feedback_;
  std::map<int, RowErrorFeedback> row_feedback_;
};

}  // namespace shoal::ps
