// What the main loop needs of a verilated design, so that the loop is compiled only once.
#pragma once

#include <cstdint>

namespace gg {

class Design {
 public:
  virtual ~Design() = default;
  virtual void set_clock(bool high) = 0;
  virtual void eval() = 0;
  // Adds the present values to the waveform, if one is being written.
  virtual void dump(uint64_t time) = 0;
};

// Runs the cocotb tests named in the environment, on the design that `make` returns.
int simulate(int argc, char **argv, Design *(*make)());

}  // namespace gg
