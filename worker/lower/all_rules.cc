#include "worker/lower/all_rules.h"

namespace shoal::lowering {

Rules all_rules() {
  Rules rules;
  add_attention_rules(rules);
  add_bit_rules(rules);
  add_control_rules(rules);
  add_convolution_rules(rules);
  add_determinant_rule(rules);
  add_einsum_rule(rules);
  add_elementwise_rules(rules);
  add_feature_rules(rules);
  add_fused_rules(rules);
  add_indexing_rules(rules);
  add_layer_rules(rules);
  add_optimizer_rules(rules);
  add_optional_rules(rules);
  add_pool_rules(rules);
  add_quantization_rules(rules);
  add_random_rules(rules);
  add_recurrent_rules(rules);
  add_reduction_rules(rules);
  add_region_rules(rules);
  add_resize_rules(rules);
  add_sampling_rules(rules);
  add_selection_rules(rules);
  add_sequence_rules(rules);
  add_shape_rules(rules);
  add_signal_rules(rules);
  add_suppression_rule(rules);
  add_tree_rule(rules);
  add_trigonometry_rules(rules);
  return rules;
}

}  // namespace shoal::lowering
