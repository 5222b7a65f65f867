// Uses the three headers in one way, which the argument names. It builds with ours and with AMD's.
#include <ap_int.h>
#include <hls_burst_maxi.h>
#include <hls_stream.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <type_traits>

using Word = ap_uint<512>;

static_assert(!std::is_copy_constructible<hls::stream<int, 2>>::value, "streams cannot be copied");

template <int Bits>
void print_layout() {
  std::printf("%d: %zu %zu\n", Bits, sizeof(ap_uint<Bits>), alignof(ap_int<Bits>));
}

void print_values(Word *memory) {
  print_layout<4>();
  print_layout<9>();
  print_layout<27>();
  print_layout<48>();
  print_layout<96>();
  print_layout<512>();
  print_layout<1024>();
  const ap_int<4> wrapped = 11;
  const ap_uint<5> narrowed = UINT32_MAX;
  const ap_int<27> product = wrapped * ap_int<9>(200);
  std::printf("%d %u %d\n", int(wrapped), uint32_t(narrowed), int(product.to_int64()));

  hls::burst_maxi<Word> port(memory);
  port.write_request(0, 1);
  port.write(Word(-1), 0x5);
  port.write_response();
  port.read_request(0, 1);
  std::printf("%x\n", uint32_t(port.read().range(31, 0).to_uint64()));
}

void misuse(const std::string &name, Word *memory) {
  hls::burst_maxi<Word> port(memory);
  const Word word = 0;
  if (name == "read_unrequested") port.read();
  if (name == "write_unrequested") port.write(word);
  if (name == "response_to_nothing") port.write_response();
  if (name == "empty_request") port.read_request(0, 0);
  if (name == "unfinished_read") port.read_request(0, 1);
  if (name == "write_over_open_read") {
    port.read_request(0, 2);
    port.read();
    port.write_request(0, 1);
    port.write(word);
    port.write_response();
    port.read();
  }
  if (name == "read_over_uncollected_write" || name == "uncollected_write") {
    port.write_request(0, 1);
    port.write(word);
  }
  if (name == "read_over_uncollected_write") {
    port.read_request(0, 1);
    port.read();
    port.write_response();
  }
}

int main(int, char **argv) {
  static Word memory[2] = {0, 0};
  if (argv[1] == std::string("values")) {
    print_values(memory);
  } else {
    misuse(argv[1], memory);
  }
}
