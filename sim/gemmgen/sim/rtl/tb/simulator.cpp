// The main loop under cocotb. It drives the clock itself, so that a cycle in which Python waits
// for nothing costs two evaluations and no more.
#include "simulator.h"

#include <algorithm>
#include <memory>

#include "verilated.h"
#include "verilated_vpi.h"

extern "C" void vlog_startup_routines_bootstrap();  // in cocotb's VPI library

namespace gg {
namespace {

// In picoseconds, as CLOCK_PERIOD in bench.py.
constexpr uint64_t kHalfPeriod = 2000;

void call_value_callbacks() {
  while (VerilatedVpi::callValueCbs()) {
  }
}

// Evaluates until neither the design nor cocotb has more to do at this time.
void settle(Design &design) {
  do {
    design.eval();
    VerilatedVpi::clearEvalNeeded();
    VerilatedVpi::doInertialPuts();
    call_value_callbacks();
    if (VerilatedVpi::evalNeeded()) continue;
    if (VerilatedVpi::callCbs(cbReadWriteSynch)) call_value_callbacks();
    VerilatedVpi::doInertialPuts();
  } while (VerilatedVpi::evalNeeded());
  VerilatedVpi::callCbs(cbReadOnlySynch);
}

}  // namespace

int simulate(int argc, char **argv, Design *(*make)()) {
  VerilatedContext &context = *Verilated::defaultContextp();
  context.threads(1);
  context.commandArgs(argc, argv);
  context.fatalOnVpiError(false);  // cocotb probes for what it may not find
  const std::unique_ptr<Design> design(make());
  design->set_clock(false);
  vlog_startup_routines_bootstrap();
  VerilatedVpi::callCbs(cbStartOfSimulation);

  for (uint64_t edges = 1; !context.gotFinish();) {
    settle(*design);
    design->dump(context.time());
    context.time(std::min<uint64_t>(edges * kHalfPeriod, VerilatedVpi::cbNextDeadline()));
    VerilatedVpi::callCbs(cbNextSimTime);
    if (context.time() == edges * kHalfPeriod) design->set_clock(edges++ % 2);
    // Before the design sees the edge, so that cocotb samples what its registers will.
    call_value_callbacks();
    VerilatedVpi::callTimedCbs();
  }
  VerilatedVpi::callCbs(cbEndOfSimulation);
  return 0;
}

}  // namespace gg
