// Instances of the separately built PE, one behind each proxy in gg_array (gg_pe_proxy.sv.j2).
#include <cstring>
#include <deque>
#include <string>
#include <vector>

#include "Vpe.h"
#include "verilated_syms.h"

namespace {

// Copies a variable of one model to the variable of the same name and width in another.
class Wire {
 public:
  Wire(const std::string &from, const std::string &to, const char *name)
      : from_(find(from, name).datap()),
        to_(find(to, name).datap()),
        bytes_(find(to, name).totalSize()) {}

  void carry() const { std::memcpy(to_, from_, bytes_); }

 private:
  static const VerilatedVar &find(const std::string &scope, const char *name) {
    const VerilatedScope *found = Verilated::threadContextp()->scopeFind(scope.c_str());
    if (!found || !found->varFind(name)) {
      VL_FATAL_MT(__FILE__, __LINE__, "", (scope + " has no " + name).c_str());
    }
    return *found->varFind(name);
  }

  const void *from_;
  void *to_;
  size_t bytes_;
};

struct Pe {
  Pe(const std::string &proxy, const std::string &name) : model(name.c_str()) {
    const std::string pins = name + ".gg_pe_top.u_idle.u_pins";
    for (const char *pin : {"position_i", "control_i", "a_i", "b_i", "drain_i"}) {
      inputs.emplace_back(proxy, pins, pin);
    }
    for (const char *pin : {"control_o", "a_o", "b_o", "drain_o"}) {
      outputs.emplace_back(pins, proxy, pin);
    }
  }

  Vpe model;
  std::vector<Wire> inputs, outputs;
};

using Pes = std::deque<Pe>;

}  // namespace

// `scope` is that of a module in gg_array. The PEs are never destroyed, as their context goes first.
extern "C" void *gg_pes_open(const char *scope, int count) {
  static unsigned opened = 0;
  const std::string array(scope, std::strrchr(scope, '.'));
  Pes &pes = *new Pes;
  for (int p = 0; p < count; ++p) {
    const std::string proxy = array + ".g_pe[" + std::to_string(p) + "].u_pe";
    pes.emplace_back(proxy, "pe" + std::to_string(opened++));
  }
  return &pes;
}

// A rising edge for every PE, on the inputs that its proxy has.
extern "C" void gg_pes_step(void *pes) {
  for (Pe &pe : *static_cast<Pes *>(pes)) {
    for (const Wire &wire : pe.inputs) wire.carry();
    pe.model.clk_i = 0;
    pe.model.eval();
    pe.model.clk_i = 1;
    pe.model.eval();
  }
}

// Gives each proxy its PE's outputs.
extern "C" void gg_pes_show(void *pes) {
  for (const Pe &pe : *static_cast<Pes *>(pes)) {
    for (const Wire &wire : pe.outputs) wire.carry();
  }
}
