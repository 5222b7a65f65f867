// Plays records through the C++ of a stream block: hls_main INPUT OUTPUT [bounded]
#include <ap_axi_sdata.h>
#include <hls_stream.h>

#include <cstring>

#include "records.h"
#include "scheduler.h"
#include "sim/concurrent.cpp"

using Packet = ap_axiu<8 * GG_BYTES, 1, 0, 0>;

static Packet packet_of(const Record &record) {
  Packet packet;
  for (int i = 0; i < GG_BYTES; ++i) packet.data.range(8 * i + 7, 8 * i) = record.data[i];
  packet.last = record.last;
  packet.user = record.user;
  return packet;
}

int main(int count, char **arguments) {
  using gg_sim::Depths;
  gg_sim::Scheduler::get().depths = count > 3 ? Depths::kDeclared : Depths::kUnbounded;
  std::FILE *output = open_or_exit(arguments[2], "wb");
  hls::stream<Packet> a, b, c;
  for (const Record &record : read_records(arguments[1])) {
    (record.port == 'a' ? a : b).write(packet_of(record));
    if (record.port != 'a' || !record.last) continue;

    const uint64_t start = gg_sim::Clock::get().now;
#if GG_LOADS
    GG_TOP(a, b, c);
#else
    GG_TOP(a, c);
#endif
    while (!c.empty()) {
      const Packet packet = c.read();
      Record word = {gg_sim::Clock::get().now - start, 'c', packet.last != 0, packet.user != 0};
      for (int i = 0; i < GG_BYTES; ++i) word.data[i] = packet.data.range(8 * i + 7, 8 * i).to_uint64();
      std::fwrite(&word, sizeof word, 1, output);
    }
  }
  return std::fclose(output) == 0 ? 0 : 3;
}
