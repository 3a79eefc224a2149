#pragma once

#include "worker/lower/rule.h"

namespace shoal::lowering {

// A rule for every supported op.
Rules all_rules();

// Each is defined in the file of its name.
void add_attention_rules(Rules& rules);
void add_bit_rules(Rules& rules);
void add_control_rules(Rules& rules);
void add_convolution_rules(Rules& rules);
void add_determinant_rule(Rules& rules);
void add_einsum_rule(Rules& rules);
void add_elementwise_rules(Rules& rules);
void add_feature_rules(Rules& rules);
void add_fused_rules(Rules& rules);
void add_indexing_rules(Rules& rules);
void add_layer_rules(Rules& rules);
void add_optimizer_rules(Rules& rules);
void add_optional_rules(Rules& rules);
void add_pool_rules(Rules& rules);
void add_quantization_rules(Rules& rules);
void add_random_rules(Rules& rules);
void add_recurrent_rules(Rules& rules);
void add_reduction_rules(Rules& rules);
void add_region_rules(Rules& rules);
void add_resize_rules(Rules& rules);
void add_sampling_rules(Rules& rules);
void add_selection_rules(Rules& rules);
void add_sequence_rules(Rules& rules);
void add_shape_rules(Rules& rules);
void add_signal_rules(Rules& rules);
void add_suppression_rule(Rules& rules);
void add_tree_rule(Rules& rules);
void add_trigonometry_rules(Rules& rules);

}  // namespace shoal::lowering
