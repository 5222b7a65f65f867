// Joins one verilated design to the main loop. The only part of the bench compiled per design.
#include <deque>
#include <string>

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

// In memory.cpp, which a bare design is not linked to.
extern "C" void gg_select(unsigned unit) __attribute__((weak));

namespace {

// Each unit is an instance of the same model, so their number needs no build of its own.
class Top final : public gg::Design {
 public:
  Top() {
    const std::string option = Verilated::commandArgsPlusMatch("units=");
    const int count = option.empty() ? 1 : std::stoi(option.substr(option.find('=') + 1));
    for (int i = 0; i < count; ++i) {
      units_.emplace_back(i == 0 ? "" : ("unit" + std::to_string(i)).c_str());
    }
#if VM_TRACE
    Verilated::traceEverOn(true);
    for (Vtop &unit : units_) unit.trace(&waves_, 99);
    waves_.open(kWavesFile);
#endif
  }

  void set_clock(bool high) override {
    for (Vtop &unit : units_) unit.ap_clk = high;
  }

  void eval() override {
    unsigned index = 0;
    for (Vtop &unit : units_) {
      if (gg_select) gg_select(index++);
      unit.eval();
    }
  }

#if VM_TRACE
  ~Top() override { waves_.close(); }
  void dump(uint64_t time) override { waves_.dump(time); }
#else
  void dump(uint64_t) override {}
#endif

 private:
  std::deque<Vtop> units_;
#if VM_TRACE
  Waves waves_;
#endif
};

}  // namespace

int main(int argc, char **argv) {
  return gg::simulate(argc, argv, []() -> gg::Design * { return new Top; });
}
