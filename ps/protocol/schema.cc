#include "ps/protocol/schema.h"

namespace shoal::ps {
namespace {

void write_schedule(const RateSchedule& schedule, proto::RateSchedule::Builder out) {
  out.setDecay(static_cast<proto::RateSchedule::Decay>(schedule.decay));
  out.setWarmupSteps(schedule.warmup_steps);
  out.setTotalSteps(schedule.total_steps);
  out.setEndFactor(schedule.end_factor);
  out.setStepSize(schedule.step_size);
  out.setGamma(schedule.gamma);
  out.setStartStep(schedule.start_step);
}

RateSchedule read_schedule(proto::RateSchedule::Reader in) {
  return {.decay = read_enum(in.getDecay(), RateSchedule::Decay::kStep),
          .warmup_steps = in.getWarmupSteps(),
          .total_steps = in.getTotalSteps(),
          .end_factor = in.getEndFactor(),
          .step_size = in.getStepSize(),
          .gamma = in.getGamma(),
          .start_step = in.getStartStep()};
}

void write_optimizer(const OptimizerConfig& config, proto::Optimizer::Builder out) {
  out.setKind(static_cast<proto::Optimizer::Kind>(config.kind));
  out.setLr(config.lr);
  out.setWeightDecay(config.weight_decay);
  out.setMomentum(config.momentum);
  out.setDampening(config.dampening);
  out.setNesterov(config.nesterov);
  out.setLrDecay(config.lr_decay);
  out.setInitialAccumulatorValue(config.initial_accumulator_value);
  out.setEps(config.eps);
  out.setBeta1(config.beta1);
  out.setBeta2(config.beta2);
  out.setAmsgrad(config.amsgrad);
  out.setAlpha(config.alpha);
  out.setCentered(config.centered);
  out.setL1(config.l1);
  out.setL2(config.l2);
  out.setBeta(config.beta);
  write_schedule(config.schedule, out.initSchedule());
}

OptimizerConfig read_optimizer(proto::Optimizer::Reader in) {
  return {.kind = read_enum(in.getKind(), OptimizerKind::kLamb),
          .lr = in.getLr(),
          .weight_decay = in.getWeightDecay(),
          .momentum = in.getMomentum(),
          .dampening = in.getDampening(),
          .nesterov = in.getNesterov(),
          .lr_decay = in.getLrDecay(),
          .initial_accumulator_value = in.getInitialAccumulatorValue(),
          .eps = in.getEps(),
          .beta1 = in.getBeta1(),
          .beta2 = in.getBeta2(),
          .amsgrad = in.getAmsgrad(),
          .alpha = in.getAlpha(),
          .centered = in.getCentered(),
          .l1 = in.getL1(),
          .l2 = in.getL2(),
          .beta = in.getBeta(),
          .schedule = read_schedule(in.getSchedule())};
}

void write_init(const RowInit& init, proto::RowInit::Builder out) {
  out.setKind(static_cast<proto::RowInit::Kind>(init.kind));
  out.setMean(init.mean);
  out.setStd(init.std);
  out.setLow(init.low);
  out.setHigh(init.high);
  out.setValue(init.value);
}

RowInit read_init(proto::RowInit::Reader in) {
  return {.kind = read_enum(in.getKind(), RowInit::Kind::kConstant),
          .mean = in.getMean(),
          .std = in.getStd(),
          .low = in.getLow(),
          .high = in.getHigh(),
          .value = in.getValue()};
}

void write_table_options(const TableOptions& options, proto::TableOptions::Builder out) {
  out.setAdmitAfter(options.admit_after);
  out.setMaxAge(options.max_age);
  out.setMaxRows(options.max_rows);
  out.setMaxBytes(options.max_bytes);
  out.setEvict(static_cast<proto::TableOptions::Eviction>(options.evict));
  out.setStorage(static_cast<proto::TableOptions::Storage>(options.storage));
}

TableOptions read_table_options(proto::TableOptions::Reader in) {
  return {.admit_after = in.getAdmitAfter(),
          .max_age = in.getMaxAge(),
          .max_rows = in.getMaxRows(),
          .max_bytes = in.getMaxBytes(),
          .evict = read_enum(in.getEvict(), Eviction::kRarest),
          .storage = read_enum(in.getStorage(), RowStorage::kBfloat16)};
}

void write_lod(const Lod& lod, capnp::List<capnp::List<int64_t>>::Builder out) {
  for (unsigned i = 0; i < out.size(); ++i) {
    auto offsets = out.init(i, lod[i].size());
    for (unsigned j = 0; j < offsets.size(); ++j) offsets.set(j, lod[i][j]);
  }
}

Lod read_lod(capnp::List<capnp::List<int64_t>>::Reader in) {
  Lod lod;
  for (const auto level : in) {
    std::vector<int64_t>& offsets = lod.emplace_back();
    offsets.reserve(level.size());
    for (const int64_t offset : level) offsets.push_back(offset);
  }
  return lod;
}

}  // namespace

void write_parameters(std::span<const ParameterConfig> parameters,
                      capnp::List<proto::Parameter>::Builder out) {
  for (unsigned i = 0; i < out.size(); ++i) {
    const ParameterConfig& config = parameters[i];
    out[i].setName(config.name);
    out[i].setKind(static_cast<proto::Parameter::Kind>(config.kind));
    out[i].setShape(kj::arrayPtr(config.shape.data(), config.shape.size()));
    write_optimizer(config.optimizer, out[i].initOptimizer());
    write_init(config.init, out[i].initInit());
    out[i].setSeed(config.seed);
    out[i].setPaddingRow(config.padding_row.value_or(-1));
    out[i].setPadsMinusOne(config.padding_row == -1);
    out[i].setPadsKeyZero(config.pads_key_zero);
    write_table_options(config.table, out[i].initTable());
    write_lod(config.lod, out[i].initLod(config.lod.size()));
  }
}

std::vector<ParameterConfig> read_parameters(capnp::List<proto::Parameter>::Reader in) {
  std::vector<ParameterConfig> parameters;
  for (const proto::Parameter::Reader stored : in) {
    ParameterConfig config{.name = to_string(stored.getName()),
                           .kind = read_enum(stored.getKind(), ParameterKind::kDynamicTable),
                           .optimizer = read_optimizer(stored.getOptimizer()),
                           .init = read_init(stored.getInit()),
                           .seed = stored.getSeed(),
                           .pads_key_zero = stored.getPadsKeyZero(),
                           .table = read_table_options(stored.getTable()),
                           .lod = read_lod(stored.getLod())};
    for (const int64_t dimension : stored.getShape()) config.shape.push_back(dimension);
    if (stored.getPaddingRow() != -1 || stored.getPadsMinusOne()) {
      config.padding_row = stored.getPaddingRow();
    }
    parameters.push_back(std::move(config));
  }
  return parameters;
}

void write_state(const ParameterState& state, proto::ParameterState::Builder out) {
  out.setVersion(state.version);
  out.setOptimizerSteps(state.optimizer_steps);
}

ParameterState read_state(proto::ParameterState::Reader in) {
  return {.version = in.getVersion(), .optimizer_steps = in.getOptimizerSteps()};
}

capnp::FlatArrayMessageReader open_message(std::span<const std::byte> bytes) {
  const size_t words = bytes.size() / sizeof(capnp::word);
  return capnp::FlatArrayMessageReader(
      kj::arrayPtr(reinterpret_cast<const capnp::word*>(bytes.data()), words),
      {.traversalLimitInWords = 4 * words});
}

}  // namespace shoal::ps
