// Sends the hexadecimal words on standard input through top.sv as one frame, and prints C's.
#include <iostream>
#include <iterator>
#include <vector>

#include "Vperceptron.h"

constexpr int kResetCycles = 4, kMostCycles = 1'000'000;

int main() {
  const std::vector<uint64_t> words(std::istream_iterator<uint64_t>(std::cin >> std::hex), {});
  Vperceptron top;
  size_t sent = 0;
  for (int cycle = -kResetCycles; cycle < kMostCycles; ++cycle) {
    top.ap_rst_n = cycle >= 0;
    top.s_axis_a_TVALID = top.ap_rst_n && sent < words.size();
    top.s_axis_a_TDATA = top.s_axis_a_TVALID ? words[sent] : 0;
    top.s_axis_a_TLAST = sent + 1 == words.size();
    top.s_axis_a_TUSER = 0;
    top.m_axis_c_TREADY = 1;
    top.ap_clk = 0;
    top.eval();

    sent += top.s_axis_a_TVALID && top.s_axis_a_TREADY;
    if (top.ap_rst_n && top.m_axis_c_TVALID) {
      std::cout << std::hex << top.m_axis_c_TDATA << "\n";
      if (top.m_axis_c_TLAST) return 0;
    }
    top.ap_clk = 1;
    top.eval();
  }
  std::cerr << "the frame did not end\n";
  return 1;
}

double sc_time_stamp() { return 0; }  // Verilator's library asks for this
