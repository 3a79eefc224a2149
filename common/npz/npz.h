#pragma once

#include "common/file.h"
#include "common/tensor.h"

namespace shoal {

// Every array of a NumPy .npz file, stored or deflated. Fortran order and big-endian values are
// converted, and float16 becomes float32. Throws InputError, naming the file and the array, for a
// damaged file or elements that a Tensor cannot hold, such as text or objects.
NamedTensors read_npz(const Path& path);

// Writes a stored .npz file, whole or not at all. Throws IoError.
void write_npz(const Path& path, const NamedTensors& tensors);

}  // namespace shoal
