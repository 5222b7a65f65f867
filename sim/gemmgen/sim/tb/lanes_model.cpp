// One PE's lanes as a model of their own, for gg_lanes_proxy.sv.
#include <cstring>

#include "Vlanes.h"

namespace {

// A port of any width has the bytes of a DPI vector, on a little-endian machine.
template <typename Port>
void set(Port &port, const uint32_t *words) {
  std::memcpy(&port, words, sizeof port);
}

}  // namespace

extern "C" void *gg_lanes_new() {
  static unsigned count = 0;
  return new Vlanes(("lanes" + std::to_string(count++)).c_str());
}

extern "C" void gg_lanes_clock(void *model, const uint32_t *a, const uint32_t *b,
                               const uint32_t *live, const uint32_t *old_sums, uint32_t *new_sums) {
  Vlanes &lanes = *static_cast<Vlanes *>(model);
  set(lanes.a_i, a);
  set(lanes.b_i, b);
  set(lanes.live_i, live);
  set(lanes.acc_i, old_sums);
  lanes.clk_i = 0;
  lanes.eval();
  lanes.clk_i = 1;
  lanes.eval();
  new_sums[0] = 0;
  std::memcpy(new_sums, &lanes.acc_o, sizeof lanes.acc_o);
}
