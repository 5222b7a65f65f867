// Usage: bench UNIT COLUMNS RESULT_COLUMNS INPUT_FILE RESULT_FILE
// Clocks one unit of the bench once per row of 64-bit words, and saves its outputs after each edge.
#include <cstdio>
#include <cstdlib>

#include "Vbench.h"

int main(int argc, char **argv) {
  if (argc != 6) return 2;
  const int unit = std::atoi(argv[1]);
  const size_t columns = std::atoi(argv[2]), result_columns = std::atoi(argv[3]);
  std::FILE *input = std::fopen(argv[4], "rb"), *results = std::fopen(argv[5], "wb");
  if (!input || !results) return 2;

  VerilatedContext context;
  context.threads(1);
  context.randReset(2);
  context.randSeed(1);
  Vbench bench{&context};
  bench.clk_i = 0;
  bench.eval();
  while (std::fread(&bench.row_i[0], 8, columns, input) == columns) {
    bench.clk_i = 1ull << unit;
    bench.eval();
    std::fwrite(&bench.row_o[unit][0], 8, result_columns, results);
    bench.clk_i = 0;
    bench.eval();
  }
  return std::fclose(results);
}
