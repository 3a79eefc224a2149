#include "ps/store/row_format.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "common/normal_draws.h"
#include "common/optimizer/update_rule.h"
#include "common/random.h"
#include "ps/buffers.h"

namespace shoal::ps {
namespace {

// To one of the two neighbours that `format` can hold. `noise` is uniform in 16 bits.
float round_by_chance(HalfFormat format, float value, uint32_t noise) {
  const bool is_float16 = format == HalfFormat::kFloat16;
  if (is_float16 && std::abs(value) < 0x1p-14F) {
    // Subnormal numbers are evenly spaced.
    const double units = double{value} * 0x1p24 + noise * 0x1p-16;
    return static_cast<float>(std::floor(units) * 0x1p-24);
  }
  const uint32_t dropped = is_float16 ? 0x1fff : 0xffff;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + (noise & dropped)) & ~dropped);
}

}  // namespace

RowFormat::RowFormat(const ParameterConfig& config)
    : width_(config.row_width()),
      slot_width_(slot_width(config.optimizer, config.row_width())),
      half_(half_format_of(config.table.storage)),
      init_(config.init),
      stream_(random_bits(config.seed, XXH3_64bits(config.name.data(), config.name.size()))) {
  for (size_t slot = 0; slot < slot_names(config.optimizer).size(); ++slot) {
    fresh_slots_.insert(fresh_slots_.end(), slot_width_,
                        initial_slot_value(config.optimizer, slot));
  }
  weight_size_ = record_bytes(config) / sizeof(float) - fresh_slots_.size();
}

void RowFormat::read(const float* record, int plane, float* out) const {
  if (plane == 0 && half_) {
    from_half(*half_, {reinterpret_cast<const uint16_t*>(record), width_}, {out, width_});
  } else {
    std::copy_n(record + offset(plane), width(plane), out);
  }
}

void RowFormat::write(const float* values, int plane, float* record) const {
  if (plane == 0 && half_) {
    to_half(*half_, {values, width_}, {reinterpret_cast<uint16_t*>(record), width_},
            HalfOverflow::kSaturate);
  } else {
    std::copy_n(values, width(plane), record + offset(plane));
  }
}

void RowFormat::reset_slots(float* record) const {
  std::ranges::copy(fresh_slots_, record + weight_size_);
}

void RowFormat::read_new(int64_t key, int plane, float* out) const {
  if (plane > 0) {
    std::copy_n(&fresh_slots_[(plane - 1) * slot_width_], slot_width_, out);
    return;
  }
  draw(key, out);
  std::array<uint16_t, 64> halves;
  for (size_t first = 0; half_ && first < width_; first += halves.size()) {
    const std::span values(out + first, std::min(halves.size(), width_ - first));
    to_half(*half_, values, halves, HalfOverflow::kSaturate);
    from_half(*half_, std::span(halves).first(values.size()), values);
  }
}

void RowFormat::unpack(const float* record, float* unpacked) const {
  read(record, 0, unpacked);
  std::copy_n(record + weight_size_, fresh_slots_.size(), unpacked + width_);
}

void RowFormat::pack(float* unpacked, int64_t key, int64_t step, float* record) const {
  const uint64_t row = random_bits(random_bits(~stream_, key), step);
  uint64_t noise = 0;
  for (size_t i = 0; i < width_; ++i, noise >>= 16) {
    if (i % 4 == 0) noise = random_bits(row, i);
    unpacked[i] = round_by_chance(*half_, unpacked[i], noise & 0xffff);
  }
  write(unpacked, 0, record);
  std::copy_n(unpacked + width_, fresh_slots_.size(), record + weight_size_);
}

void RowFormat::draw(int64_t key, float* out) const {
  const uint64_t row = random_bits(stream_, key);
  switch (init_.kind) {
    case RowInit::Kind::kNormal:
      draw_normal(row, static_cast<float>(init_.mean), static_cast<float>(init_.std),
                  {out, width_});
      break;
    case RowInit::Kind::kUniform:
      for (size_t i = 0; i < width_; ++i) {
        out[i] = init_.low + (init_.high - init_.low) * unit_interval(random_bits(row, i));
      }
      break;
    case RowInit::Kind::kConstant:
      std::fill_n(out, width_, static_cast<float>(init_.value));
      break;
  }
}

}  // namespace shoal::ps
