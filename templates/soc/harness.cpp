// Clocks the system and prints its serial port, until the firmware's verdict or a number of cycles.
#include <cstdio>
#include <cstdlib>
#include <string>

#include "Vtop.h"
#include "verilated.h"

int main(int, char **argv) {
  const unsigned long long limit = std::strtoull(argv[1], nullptr, 10);
  Vtop soc;
  soc.serial_source_ready = 1;
  std::string line;
  for (unsigned long long cycle = 0; cycle < limit; ++cycle) {
    soc.sys_clk = 0;
    soc.eval();
    const int sent = soc.serial_source_valid ? soc.serial_source_data : '\r';
    soc.sys_clk = 1;
    soc.eval();
    if (sent == '\n') {
      std::puts(line.c_str());
      if (line == "PASS" || line == "FAIL") return 0;
      line.clear();
    } else if (sent != '\r') {
      line += static_cast<char>(sent);
    }
  }
  std::printf("the firmware did not end within %llu cycles\n", limit);
  return 0;
}
