#pragma once

#include <map>
#include <optional>
#include <vector>

#include "common/net/channel.h"
#include "ps/buffers.h"

namespace shoal::ps {

// Part of a parameter on one server. Dense: no keys, and it is all of the server's elements.
struct Selection {
  int parameter = 0;
  net::Frame keys;  // int64.
  int buffer = kValueBuffer;
  // If there are offsets, bag b is the keys from offsets[b] up to offsets[b + 1], and has one row
  // in place of theirs: their weighted sum, without the padding key. A bag's keys lie on several
  // servers, so it is the client that adds the sums up, and divides for a mean.
  net::Frame offsets;  // int64, from 0 to the number of keys.
  net::Frame weights;  // float, one for each key. None: all are 1.
};

// Floats for a selection.
struct Slice {
  Selection of;
  net::Frame values;
};

// What makes one new version. Every server must be given the same options and the same parameters,
// if only in empty slices or in `stepped`. A parameter has gradients or assignments.
struct Change {
  // Of the value. A parameter's are added up in this order, and make one optimizer step.
  std::vector<Slice> gradients;
  // Parameters that count a version and an optimizer step even if they have no gradient here.
  std::vector<int> stepped;
  // Multiplies the sums, as for a mean.
  double scale = 1;
  // If above 0, the scaled sums are scaled down to at most this norm over all servers, as by
  // torch.nn.utils.clip_grad_norm_. Parameters with the `assign` rule take no part.
  double clip_norm = 0;
  // Of gradients that count towards that norm, and are applied elsewhere.
  double other_squares = 0;
  // By parameter: a learning rate to use in place of its optimizer's `lr`.
  std::map<int, double> rates;
  // Holds on to each parameter's frames until its next update, as its gradient buffer.
  bool keep_gradients = false;
  // Without it, the weights that gradients overwrite cannot be read afterwards, which is faster.
  bool keep_previous = true;

  // Buffers to overwrite, in order. A key that a dynamic table lacks gets a new row first.
  std::vector<Slice> assignments;
};

}  // namespace shoal::ps
