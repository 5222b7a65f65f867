// The memory models: each decides, cycle by cycle, what the ports may offer.
#pragma once

#include <memory>

#include "axi_port.h"

namespace gg {

class Timing {
 public:
  virtual ~Timing() = default;
  // Called after the ports have sampled `cycle`; drives them for the one after.
  virtual void advance(Ports &ports, uint64_t cycle) = 0;
  // Forgets everything in flight.
  virtual void reset() = 0;
};

// Fixed delays and nothing shared.
std::unique_ptr<Timing> ideal_timing();
// The same delays, but ports on the same bank share its `words_per_cycle`.
std::unique_ptr<Timing> banked_timing(const std::array<unsigned, kPorts> &banks,
                                      double words_per_cycle);
// Random stalls and orders. With `in_order`, all ports share one queue.
std::unique_ptr<Timing> hostile_timing(uint64_t seed, bool in_order);

}  // namespace gg
