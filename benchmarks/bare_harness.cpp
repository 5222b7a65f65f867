// The least C++ that runs the verilated kernel: no cocotb, no checks, and memory that answers
// after 64 cycles. Usage: bare_harness MEMORY_FILE [OFFSET VALUE]...
// The file holds all memory from address 0, and is written back at the end.
#include <cstring>
#include <deque>
#include <fstream>
#include <vector>

#include "Vtop.h"

namespace {

constexpr uint64_t kDelay = 64, kWordBytes = sizeof(Vtop::m_axi_gmem0_RDATA);

struct Burst {
  uint64_t address, beats, due;
};

std::vector<char> memory;
uint64_t cycle = 0;

struct ReadPort {
  CData &arvalid, &arlen, &rvalid, &rlast;
  QData &araddr;
  void *rdata;
  std::deque<Burst> bursts{};

  void sample() {
    if (rvalid) bursts.front().address += kWordBytes;
    if (rvalid && --bursts.front().beats == 0) bursts.pop_front();
    if (arvalid) bursts.push_back({araddr, arlen + 1u, cycle + kDelay});
  }

  void drive() {
    rvalid = !bursts.empty() && bursts.front().due <= cycle;
    if (!rvalid) return;
    rlast = bursts.front().beats == 1;
    std::memcpy(rdata, &memory[bursts.front().address], kWordBytes);
  }
};

#define READ_PORT(p) \
  {top.p##_ARVALID, top.p##_ARLEN, top.p##_RVALID, top.p##_RLAST, top.p##_ARADDR, &top.p##_RDATA}

}  // namespace

int main(int argc, char **argv) {
  std::fstream file(argv[1], std::ios::in | std::ios::out | std::ios::binary | std::ios::ate);
  memory.resize(file.tellg());
  file.seekg(0).read(memory.data(), memory.size());

  Vtop top;
  ReadPort reads[] = {READ_PORT(m_axi_gmem0), READ_PORT(m_axi_gmem1)};
  std::deque<uint64_t> writes, responses;
  top.m_axi_gmem0_ARREADY = top.m_axi_gmem1_ARREADY = top.m_axi_gmem2_AWREADY = 1;
  top.s_axi_control_BREADY = 1;
  top.s_axi_control_WSTRB = 0xF;

  const auto tick = [&] {
    top.ap_clk = 0;
    top.eval();
    for (ReadPort &port : reads) port.sample();
    if (top.m_axi_gmem2_BVALID) responses.pop_front();
    if (top.m_axi_gmem2_WVALID && top.m_axi_gmem2_WREADY) {
      std::memcpy(&memory[writes.front()], &top.m_axi_gmem2_WDATA, kWordBytes);
      writes.front() += kWordBytes;
      if (top.m_axi_gmem2_WLAST) writes.pop_front(), responses.push_back(cycle + kDelay);
    }
    if (top.m_axi_gmem2_AWVALID) writes.push_back(top.m_axi_gmem2_AWADDR);
    top.ap_clk = 1;
    top.eval();
    ++cycle;
    for (ReadPort &port : reads) port.drive();
    top.m_axi_gmem2_WREADY = !writes.empty();
    top.m_axi_gmem2_BVALID = !responses.empty() && responses.front() <= cycle;
  };

  for (int i = 0; i < 4; ++i) tick();
  top.ap_rst_n = 1;
  for (int i = 2; i + 1 < argc; i += 2) {
    top.s_axi_control_AWADDR = std::stoul(argv[i]);
    top.s_axi_control_WDATA = std::stoul(argv[i + 1]);
    top.s_axi_control_AWVALID = top.s_axi_control_WVALID = 1;
    while (!top.s_axi_control_BVALID) tick();
    top.s_axi_control_AWVALID = top.s_axi_control_WVALID = 0;
    tick();
  }
  while (!top.__SYM__interrupt) tick();
  file.seekp(0).write(memory.data(), memory.size());
}
