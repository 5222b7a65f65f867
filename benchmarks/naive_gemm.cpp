// The yardstick for simulation speed: a float32 i-j-k triple loop. Usage: naive_gemm SIZE
#include <cstdio>
#include <cstdlib>
#include <vector>

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  const size_t size = std::strtoul(argv[1], nullptr, 10);
  std::vector<float> a(size * size), b(size * size), c(size * size);
  for (size_t i = 0; i < size * size; ++i) {
    a[i] = float(i % 13) - 6;
    b[i] = float(i % 7) - 3;
  }
  for (size_t i = 0; i < size; ++i) {
    for (size_t j = 0; j < size; ++j) {
      float sum = 0;
      for (size_t k = 0; k < size; ++k) sum += a[i * size + k] * b[k * size + j];
      c[i * size + j] = sum;
    }
  }
  double total = 0;  // so that no part of the work can be left out
  for (const float value : c) total += value;
  std::printf("%.0f\n", total);
}
