// Fits y = slope * x + offset[key] on a standing cluster. The slope is a dense parameter, and the
// offsets are rows of a table.

#include <shoal/shoal.h>

#include <cstdio>

namespace {

void fit(const char* address) {
  const shoal::Keys keys = {7, 7, -42, -42};
  const std::vector<float> x = {-1, 1, -1, 1};
  const std::vector<float> y = {-2, 4, -5, 1};

  const shoal::Client client = shoal::connect(address);
  const shoal::Choice sgd = {"sgd", {{"lr", 0.1}}};
  const shoal::Parameter slope =
      client.create("slope", shoal::Array::zeros({1}), {.optimizer = sgd});
  const shoal::Table offsets = client.create_table("offsets", 1, {.optimizer = sgd});

  for (int step = 0; step < 100; ++step) {
    std::future<shoal::Value> pending = offsets.pull_async(keys);
    const float factor = slope.pull()[0];
    const shoal::Value rows = pending.get();
    float slope_gradient = 0;
    std::vector<float> errors(keys.size());
    for (size_t i = 0; i < keys.size(); ++i) {
      errors[i] = factor * x[i] + rows[i] - y[i];
      slope_gradient += errors[i] * x[i];
    }
    client.push({{slope, shoal::Array::full({1}, slope_gradient)},
                 {offsets, shoal::Array({4, 1}, errors), keys}});
  }

  const shoal::Value fitted = offsets.pull({7, -42});
  std::printf("slope %.3f, offsets %.3f and %.3f\n", slope.pull()[0], fitted[0], fitted[1]);
  try {
    slope.get_buffer("velocity");
  } catch (const shoal::NotFoundError& error) {
    std::printf("as expected: %s\n", error.what());
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: fit_line ADDRESS\n", stderr);
    return 2;
  }
  try {
    fit(argv[1]);
  } catch (const shoal::Error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
  return 0;
}
