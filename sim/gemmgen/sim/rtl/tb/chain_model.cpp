// The chain of PEs, linked as in gg_array, for gg_chain_proxy.sv.
#include <cstring>
#include <deque>

#include "Vpe.h"

namespace {

// A port of any width has the bytes of a DPI vector, on a little-endian machine.
template <typename Port>
void set(Port &port, const void *bytes) {
  std::memcpy(&port, bytes, sizeof port);
}

void tick(Vpe &pe) {
  pe.clk_i = 0;
  pe.eval();
  pe.clk_i = 1;
  pe.eval();
}

// Never destroyed, because the models' context goes first.
std::deque<Vpe> &chain = *new std::deque<Vpe>;

}  // namespace

extern "C" void gg_chain_open(int pes) {
  for (int p = 0; p < pes; ++p) {
    Vpe &pe = chain.emplace_back(("pe" + std::to_string(p)).c_str());
    pe.position_i = p;
    pe.drain_i = {};
    pe.eval();
  }
}

extern "C" void gg_chain_clock(const uint32_t *control, const uint32_t *a, const uint32_t *b,
                               uint32_t *drain) {
  // From the tail, so that each PE takes what its neighbour held before this edge.
  for (size_t p = chain.size() - 1; p > 0; --p) {
    Vpe &pe = chain[p], &before = chain[p - 1];
    set(pe.control_i, &before.control_o);
    set(pe.a_i, &before.a_o);
    set(pe.b_i, &before.b_o);
    set(pe.drain_i, &before.drain_o);
    tick(pe);
  }
  Vpe &head = chain.front();
  set(head.control_i, control);
  set(head.a_i, a);
  set(head.b_i, b);
  tick(head);
  drain[0] = 0;
  std::memcpy(drain, &chain.back().drain_o, sizeof head.drain_o);
}
