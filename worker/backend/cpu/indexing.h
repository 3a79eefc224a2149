#pragma once

#include "worker/backend/cpu/plan.h"

namespace shoal::cpu {

// Each adds the step of one op, which writes the row-major `output`.

void add_gather(Plan& plan, const Instruction& instruction, const View& data, const View& indices,
                const View& output);
// `output` must already hold the base.
void add_scatter(Plan& plan, const Instruction& instruction, const View& indices,
                 const View& updates, const View& output);
void add_lookup(Plan& plan, const Instruction& instruction, const View& x, const View& keys,
                const View& values, const View& output);
void add_random_uniform(Plan& plan, const Instruction& instruction, const View& key,
                        const View& offset, const View& output);

}  // namespace shoal::cpu
