#pragma once

#include <optional>
#include <string>

#include "common/file.h"
#include "common/npz/array_reader.h"

namespace shoal::data {

// In the name of the second file of a pair. An array stores no name, so a job may know it by any.
inline constexpr std::string_view kLabelWords[] = {"y", "labels", "label", "targets", "target"};

// npy and IDX files hold one array each, so rows with labels take a pair of them. The two lie in
// one folder, and their names differ in one word: x.npy and y.npy, X_test.npy and y_test.npy, or
// train-images-idx3-ubyte and train-labels-idx1-ubyte. The first of a pair stands for both.

// Going by the name alone.
bool is_array_file(const Path& path);
bool is_label_array(const Path& path);

// The word of the name that tells the two apart, in lower case; "x" if there is none.
std::string array_word(const Path& path);
// The second file of the pair that `path` starts, if it exists.
std::optional<Path> label_array_of(const Path& path);

// Throws InputError, naming the file.
ArrayReader open_array_file(const Path& path);

// Whether a file that starts so is in either format.
bool starts_as_array(std::string_view start);

}  // namespace shoal::data
