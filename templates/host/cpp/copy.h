// Copies between the caller's matrices and panels, which is nearly all of the runtime's own time.
#pragma once

#include "schedule.h"

namespace gg_host {

// The C driver's packing, or a faster copy where the operand already lies as the kernel reads it.
void pack(const Args &args, const AMatrix &a, char *panel);
void pack(const Args &args, const BMatrix &b, char *panel);

// Copies a block's sums to their place in a row-major C. Pitches count elements.
void copy_block(const Block &block, const CValue *sums, std::size_t sums_pitch, CValue *c, std::size_t pitch);

// The memory of a caller's matrix: lines of `bytes` each, which start `step` bytes apart.
struct Footprint {
  std::uintptr_t first;
  std::size_t lines, step, bytes;
};

template <typename Value>
Footprint footprint(const Value *values, std::size_t rows, std::size_t columns, std::size_t row_step,
                    std::size_t column_step) {
  if (rows == 0 || columns == 0) return {};
  if (row_step < column_step) return footprint(values, columns, rows, column_step, row_step);
  return {reinterpret_cast<std::uintptr_t>(values), rows, row_step * sizeof(Value),
          ((columns - 1) * column_step + 1) * sizeof(Value)};
}

// Throws Error if C overlaps the operand, whose later panels are read after C's first blocks are stored.
void require_apart(const Footprint &c, const char *name, const Footprint &operand);

}  // namespace gg_host
