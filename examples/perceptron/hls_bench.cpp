// Sends the hexadecimal words on standard input through top.cpp as one frame, and prints C's.
#include <iostream>
#include <iterator>
#include <vector>

#include "top.cpp"

int main() {
  const std::vector<uint64_t> words(std::istream_iterator<uint64_t>(std::cin >> std::hex), {});
  Axis a, c;
  for (size_t i = 0; i < words.size(); ++i) {
    ap_axiu<64, 1, 0, 0> packet;
    packet.data = words[i];
    packet.user = 0;
    packet.last = i + 1 == words.size();
    a.write(packet);
  }
  perceptron(a, c);
  while (!c.empty()) std::cout << std::hex << c.read().data.to_uint64() << "\n";
}
