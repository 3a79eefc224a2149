#include "launch/commands/predict.h"

#include <unistd.h>

#include <deque>

#include "common/npz/npz.h"
#include "launch/commands/arguments.h"
#include "launch/commands/ordered_lanes.h"
#include "launch/commands/score_writer.h"
#include "launch/commands/unknown_ids.h"
#include "trainer/model/bad_index.h"
#include "trainer/run_files.h"
#include "worker/features/text.h"
#include "worker/graph/dynamic_table.h"
#include "worker/graph/passes.h"
#include "worker/runtime/session.h"

namespace shoal::launch {
namespace {

// The stored recipe for the graph's inputs. One that it lacks reads the column of its own name.
Recipe recipe_for(const Graph& graph) {
  const Recipe stored = stored_recipe(graph).value_or(Recipe());
  std::vector<Feature> features;
  for (const ModelInput& input : model_inputs(graph)) {
    const auto found = std::ranges::find(stored.features(), input.name,
                                         [](const Feature& it) { return it.input.name; });
    features.push_back(found != stored.features().end() ? *found
                                                        : Recipe::plan({input}).features()[0]);
  }
  return {std::move(features), stored.labels(), stored.names()};
}

// Symbolic dimensions count as 1.
NamedTensors zero_inputs(const Recipe& recipe, int64_t rows) {
  NamedTensors inputs;
  for (const Feature& feature : recipe.features()) {
    Shape shape = {rows};
    for (const int64_t size : feature.input.shape) shape.push_back(std::abs(size));
    inputs[feature.input.name] = Tensor::zeros(feature.input.dtype, std::move(shape));
  }
  return inputs;
}

// Enough rows to fill the cores, but few where they are wide and the activations large.
int64_t batch_rows(const Recipe& recipe) {
  int64_t width = 1;
  for (const auto& [name, row] : zero_inputs(recipe, 1)) width += row.size();
  return std::clamp<int64_t>((1 << 17) / width, 1, 2048);
}

Tensor twice(const Tensor& row) {
  Shape shape = row.shape();
  shape[0] = 2;
  Tensor both(row.dtype(), std::move(shape));
  for (const int64_t i : {0, 1})
    std::ranges::copy(row.bytes(), both.rows(i, i + 1).bytes().begin());
  return both;
}

std::vector<Tensor> score(Session& session, NamedTensors inputs, int64_t rows) {
  // A squeeze() in the model would take the batch dimension from a single row.
  if (rows == 1) {
    for (auto& [name, input] : inputs) input = twice(input);
    std::vector<Tensor> outputs = score(session, std::move(inputs), 2);
    for (Tensor& output : outputs) output = output.rows(0, 1);
    return outputs;
  }
  std::vector<Tensor> outputs = session.run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].shape().empty() || outputs[i].shape()[0] != rows) {
      throw InputError(
          "{}: output '{}' has shape {} for {} rows; choose outputs that have one "
          "entry for each row with --fetch",
          session.graph().source, session.graph().outputs[i].name, to_string(outputs[i].shape()),
          rows);
    }
  }
  return outputs;
}

// Leaves out a loss that the graph computes beside its predictions.
std::vector<std::string> default_outputs(const Graph& graph) {
  std::vector<std::string> names;
  for (const ValueInfo& output : graph.outputs) {
    if (!output.dimensions || !output.dimensions->empty()) names.push_back(output.name);
  }
  return names;
}

void write_features(const Path& path, const std::vector<NamedTensors>& batches, int64_t rows) {
  NamedTensors features;
  for (const auto& [name, first] : batches[0]) {
    Shape shape = first.shape();
    shape[0] = rows;
    const Tensor& all = features[name] = Tensor(first.dtype(), std::move(shape));
    std::span<std::byte> room = all.bytes();
    for (const NamedTensors& batch : batches) {
      const Tensor& part = batch.at(name);
      if (!std::ranges::equal(std::span(part.shape()).subspan(1),
                              std::span(all.shape()).subspan(1))) {
        throw InputError("cannot write {}: the files give input '{}' different shapes",
                         path.string(), name);
      }
      std::ranges::copy(part.bytes(), room.begin());
      room = room.subspan(part.bytes().size());
    }
  }
  write_npz(path, features);
}

// Where rows are narrow, reading and writing them is much of the work, and a thread of its own for
// each batch does that in parallel too. Each such lane has its own packed weights and key indexes.
int lane_count(const Graph& graph, const Context& context, int64_t batch_rows) {
  constexpr int64_t kFewestRows = 256;
  constexpr uint64_t kBytesForLanes = uint64_t{1} << 30;
  if (context.device || batch_rows < kFewestRows) return 1;
  uint64_t bytes = 1;
  for (const Node& node : graph.nodes) {
    if (node.op == "Gather") continue;
    for (const std::string& input : node.inputs) {
      if (const Initializer* it = graph.find_initializer(input)) bytes += it->data->byte_size();
    }
  }
  for (const auto& [table, keys] : dynamic_table_keys(graph)) bytes += 4 * keys->byte_size();
  return static_cast<int>(std::clamp<uint64_t>(kBytesForLanes / bytes, 1, context.threads));
}

void note_unknown_ids(const Graph& graph, const Recipe& recipe, const PredictReader& reader,
                      const RawRows& raw, const NamedTensors& inputs) {
  const std::string note = describe_unknown_ids(
      graph, recipe, inputs, std::bind_front(&PredictReader::describe_row, std::cref(raw)),
      std::bind_front(&PredictReader::describe_element, &reader, std::cref(raw)));
  if (!note.empty()) Log::to_stderr().info("note: {}", note);
}

// The columns of a wide output are numbered, whatever the classes are called.
void note_classes(const Recipe& recipe) {
  for (const LabelSpec& label : recipe.labels()) {
    if (label.classes.empty()) continue;
    Log::to_stderr().info("note: from _0 on, the classes of '{}' are {}", label.columns[0],
                          some_of(label.classes, 20));
  }
}

// Says nothing of a job that is over at once.
class RowCounter {
 public:
  void add(int64_t count) {
    rows += count;
    if (Clock::now() >= next_line_) say();
  }
  void finish() {
    if (has_spoken_ || rows >= 100'000) say();
    if (has_spoken_ && is_terminal_) std::fputc('\n', stderr);
  }

  int64_t rows = 0;

 private:
  using Clock = std::chrono::steady_clock;

  void say() {
    const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    fmt::print(stderr, "{}scored {} rows in {:.1f} s, {:.0f} rows/s{}", is_terminal_ ? "\r" : "",
               rows, seconds, static_cast<double>(rows) / seconds, is_terminal_ ? "\x1b[K" : "\n");
    next_line_ = Clock::now() + std::chrono::milliseconds(is_terminal_ ? 200 : 5000);
    has_spoken_ = true;
  }

  const bool is_terminal_ = ::isatty(STDERR_FILENO) != 0;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point next_line_ = start_ + std::chrono::seconds(2);
  bool has_spoken_ = false;
};

}  // namespace

void predict_command(const PredictOptions& options) {
  for (const std::optional<Path>& output : {options.output, options.features}) {
    if (output) require_other_file(*output, {options.model.path, options.data});
  }
  const Graph model =
      inference_form(load_model(options.model.path, import_options(options.model, options.fetch)));
  Graph graph = with_free_batch_size(
      fetched_part(model, options.fetch.empty() ? default_outputs(model) : options.fetch));
  const std::vector<std::string> names = graph.output_names();
  const Recipe recipe = recipe_for(graph);
  const int64_t max_rows = batch_rows(recipe);
  Context context = context_for(options.device);
  const int lanes = lane_count(graph, context, max_rows);
  context.threads /= lanes;
  std::deque<Session> sessions;
  sessions.emplace_back(std::move(graph), context);
  // The first has the weights in memory, and the others share them.
  while (std::ssize(sessions) < lanes) sessions.emplace_back(sessions[0].graph(), context);

  note_classes(recipe);
  PredictReader reader({options.data}, recipe, options.keep);
  std::optional<ScoreWriter> writer;
  std::vector<NamedTensors> features;
  RowCounter counter;
  const auto score_rows = [&](const RawRows& raw, bool is_first, Session& session) -> Delivery {
    PredictBatch batch = reader.decode(raw);
    std::vector<Tensor> outputs;
    try {
      outputs = score(session, batch.inputs, batch.rows);
    } catch (const IndexError& error) {
      throw locate(error, recipe, batch.inputs, batch.rows,
                   std::bind_front(&PredictReader::describe_row, std::cref(raw)),
                   std::bind_front(&PredictReader::describe_element, &reader, std::cref(raw)));
    }
    if (is_first) note_unknown_ids(model, recipe, reader, raw, batch.inputs);
    return [&, lines = ScoreWriter::lines_of(batch, outputs), outputs, rows = batch.rows,
            inputs = std::move(batch.inputs)] {
      if (!writer) writer.emplace(options.output, options.keep, names, outputs);
      writer->write(lines);
      if (options.features) features.push_back(inputs);
      counter.add(rows);
    };
  };
  bool has_read = false;
  run_in_order(lanes, [&]() -> Piece {
    const std::shared_ptr<const RawRows> raw = reader.read(max_rows);
    if (!raw) return nullptr;
    const bool is_first = !std::exchange(has_read, true);
    return [&, raw, is_first](int lane) { return score_rows(*raw, is_first, sessions[lane]); };
  });
  if (!writer) {
    writer.emplace(options.output, options.keep, names,
                   score(sessions[0], zero_inputs(recipe, 2), 2));
    features.push_back(zero_inputs(recipe, 0));
  }
  if (options.features) write_features(*options.features, features, counter.rows);
  counter.finish();
  writer->finish();
}

}  // namespace shoal::launch
