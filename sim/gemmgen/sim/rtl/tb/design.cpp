// Joins one verilated design to the main loop. The only part of the bench compiled per design.
#include "Vtop.h"
#include "simulator.h"

#if VM_TRACE_FST
#include "verilated_fst_c.h"
using Waves = VerilatedFstC;
constexpr char kWavesFile[] = "waves.fst";
#elif VM_TRACE
#include "verilated_vcd_c.h"
using Waves = VerilatedVcdC;
constexpr char kWavesFile[] = "waves.vcd";
#endif

namespace {

class Top final : public gg::Design {
 public:
  void set_clock(bool high) override { top_.ap_clk = high; }
  void eval() override { top_.eval(); }

#if VM_TRACE
  Top() {
    Verilated::traceEverOn(true);
    top_.trace(&waves_, 99);
    waves_.open(kWavesFile);
  }
  ~Top() override { waves_.close(); }
  void dump(uint64_t time) override { waves_.dump(time); }
#else
  void dump(uint64_t) override {}
#endif

 private:
  Vtop top_{""};
#if VM_TRACE
  Waves waves_;
#endif
};

}  // namespace

int main(int argc, char **argv) {
  return gg::simulate(argc, argv, []() -> gg::Design * { return new Top; });
}
