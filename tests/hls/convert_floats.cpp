// Converts 64-bit patterns from standard input between two of the float formats, given by their
// positions in the list FORMATS.
#include <cstdio>
#include <cstdlib>

#include "kernel/formats.h"

using namespace gemm_impl;

template <typename... Formats>
struct Table {
  using Converter = uint64_t (*)(uint64_t);

  template <typename To, typename From>
  static uint64_t convert_bits(uint64_t bits) {
    return To::to_bits(convert<To, From>(From::from_bits(bits)));
  }

  template <typename From>
  static Converter from(int to) {
    const Converter row[] = {convert_bits<Formats, From>...};
    return row[to];
  }

  static Converter find(int source, int target) {
    const Converter column[] = {from<Formats>(target)...};
    return column[source];
  }
};

int main(int, char **argv) {
  const auto converter = Table<FORMATS>::find(std::atoi(argv[1]), std::atoi(argv[2]));
  for (uint64_t bits; std::fread(&bits, sizeof bits, 1, stdin) == 1;) {
    bits = converter(bits);
    std::fwrite(&bits, sizeof bits, 1, stdout);
  }
}
