// The memory models: each decides, cycle by cycle, what the ports may offer.
#pragma once

#include <map>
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

// The way from one port to its bank. The rates are in bus words a cycle.
struct Channel {
  unsigned bank;
  double bank_rate, port_rate;
  unsigned most_in_flight;  // read bursts, and write bursts
};

// For each bank, the cycle from which it is free. All units share it.
using Banks = std::map<unsigned, double>;

// Fixed delays and nothing shared.
std::unique_ptr<Timing> ideal_timing();
// The same delays, but ports on the same bank share its time.
std::unique_ptr<Timing> banked_timing(std::vector<Channel> channels, Banks &banks);
// Random stalls and orders. With `in_order`, all ports share one queue.
std::unique_ptr<Timing> hostile_timing(unsigned ports, uint64_t seed, bool in_order);

}  // namespace gg
