// Copies between the caller's matrices and panels, which is nearly all of the runtime's own time.
#pragma once

#include "schedule.h"

namespace gg_host {

// The C driver's packing, or a faster copy where the operand already lies as the kernel reads it.
void pack(const Args &args, const AMatrix &a, char *panel);
void pack(const Args &args, const BMatrix &b, char *panel);

// Copies a block's sums to their place in a row-major C. Pitches count elements.
void copy_block(const Block &block, const CValue *sums, std::size_t sums_pitch, CValue *c, std::size_t pitch);

}  // namespace gg_host
