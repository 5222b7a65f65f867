// How a product is cut into calls that fit the banks and keep every unit busy.
//
// The units divide C by columns or by rows. Each keeps its own panel of one operand while panels of
// the other, which they share, pass by. A wave is one call on each unit. Every matrix has two slots,
// so that the next wave can be uploaded and the last one fetched while a wave runs.
#pragma once

#include <vector>

#include "design.h"

namespace gg_host {

struct Range {
  std::size_t first, size;

  std::size_t end() const { return first + size; }
};

// A part of C.
struct Block {
  Range rows, columns;
};

constexpr unsigned kSlots = 2 * kUnits;

struct Task {
  unsigned unit;
  Block block;
  Range terms;
  unsigned a_slot, b_slot, c_slot;
  bool packs_a, packs_b;  // or else the slot holds the panel already
  bool finishes;          // whether these are the block's last terms
};

using Wave = std::vector<Task>;

// No panel is larger than this, since the host holds a copy of each.
constexpr double kLargestPanel = 256 << 20;

// The waves of a product, for banks of `bank_bytes`. Blocks and terms start at even numbers.
// Throws OutOfMemory if not even the smallest panels fit.
std::vector<Wave> schedule(std::size_t n, std::size_t k, std::size_t m, std::uint32_t layout,
                           double bank_bytes);

// The columns of C that each unit but the last takes, where all share one call's worth.
std::size_t columns_per_unit(std::size_t m);

// One unit's time for a call: that of the array, of the chain that feeds A, or of the busiest port.
double call_seconds(std::size_t n, std::size_t k, std::size_t m);

// The built-in layout that needs the least transposing on the host.
std::uint32_t nearest_layout(bool a_transposed, bool b_transposed);

// The arguments of a call, but for its addresses. Throws Error if a size does not fit its register.
Args args_of(std::size_t n, std::size_t k, std::size_t m, std::uint32_t layout);

}  // namespace gg_host
