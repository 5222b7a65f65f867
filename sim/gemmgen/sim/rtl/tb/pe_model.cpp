// Instances of the separately built PE, one behind each proxy in gg_array (gg_pe_proxy.sv.j2).
#include <cstring>
#include <deque>
#include <string>

#include "Vpe.h"
#include "verilated_syms.h"

namespace {

// One of the variables around the PE in gg_pe_top.sv.j2. At any width it has the bytes of a DPI
// vector, on a little-endian machine.
class Pin {
 public:
  Pin(const VerilatedScope &scope, const char *name)
      : data_(scope.varFind(name)->datap()), bytes_(scope.varFind(name)->totalSize()) {}

  void set(const uint32_t *words) { std::memcpy(data_, words, bytes_); }
  void get(uint32_t *words) const {
    words[0] = 0;
    std::memcpy(words, data_, bytes_);
  }

 private:
  void *data_;
  size_t bytes_;
};

struct Pe {
  explicit Pe(const std::string &name) : name(name) {}

  const std::string name;
  Vpe model{name.c_str()};
  const VerilatedScope &scope =
      *model.contextp()->scopeFind((name + ".gg_pe_top.u_idle.u_pins").c_str());
  Pin position_i{scope, "position_i"};
  Pin control_i{scope, "control_i"}, control_o{scope, "control_o"};
  Pin a_i{scope, "a_i"}, a_o{scope, "a_o"};
  Pin b_i{scope, "b_i"}, b_o{scope, "b_o"};
  Pin drain_i{scope, "drain_i"}, drain_o{scope, "drain_o"};
};

// Never destroyed, because the models' context goes first.
std::deque<Pe> &pes = *new std::deque<Pe>;

}  // namespace

extern "C" void *gg_pe_open() { return &pes.emplace_back("pe" + std::to_string(pes.size())); }

// One rising edge: the inputs from before it, and the outputs after it.
extern "C" void gg_pe_clock(void *handle, const uint32_t *position, const uint32_t *control_i,
                            const uint32_t *a_i, const uint32_t *b_i, const uint32_t *drain_i,
                            uint32_t *control_o, uint32_t *a_o, uint32_t *b_o, uint32_t *drain_o) {
  Pe &pe = *static_cast<Pe *>(handle);
  pe.position_i.set(position);
  pe.control_i.set(control_i);
  pe.a_i.set(a_i);
  pe.b_i.set(b_i);
  pe.drain_i.set(drain_i);
  pe.model.clk_i = 0;
  pe.model.eval();
  pe.model.clk_i = 1;
  pe.model.eval();
  pe.control_o.get(control_o);
  pe.a_o.get(a_o);
  pe.b_o.get(b_o);
  pe.drain_o.get(drain_o);
}
