// Plays records through the RTL of a stream block: rtl_main INPUT OUTPUT SEED STALLS PATIENCE
// MOST_WORDS [WAVES]
//
// A frame is offered once the other port's frames before it have begun. So weights arrive in the
// middle of a frame of A, and rows in the middle of a load. With STALLS every port stalls at
// random, and an idle one shows garbage.
#include <cstring>
#include <deque>
#include <random>

#include "Vtop.h"
#include "records.h"
#include "verilated.h"
#if VM_TRACE_VCD
#include "verilated_vcd_c.h"
using Waves = VerilatedVcdC;
#elif VM_TRACE_FST
#include "verilated_fst_c.h"
using Waves = VerilatedFstC;
#endif

namespace {

std::mt19937_64 random_bits;

// Runs of full speed, of short stalls and of long ones.
struct Stalls {
  bool enabled;
  unsigned left = 0, percent = 0;

  bool next() {
    if (left-- == 0) {
      left = random_bits() % 200;
      percent = (const unsigned[]){0, 30, 90, 100}[random_bits() % 4];
    }
    return enabled && random_bits() % 100 < percent;
  }
};

struct Source {
  struct Word {
    Record record;
    size_t after;  // frames of the other port that must have begun
    bool is_first;
  };

  CData &valid, &ready, &last, &user;
  void *data;
  Stalls stalls;
  std::deque<Word> words;
  size_t frames = 0, begun = 0;
  bool is_taken = true;

  void add(const Record &record, size_t after) {
    const bool is_first = words.empty() || words.back().record.last;
    words.push_back({record, after, is_first});
    frames += is_first;
  }

  void drive(size_t others_begun, size_t frames_out) {
    const bool stalled = stalls.next();
    if (!is_taken) return;
    valid = !stalled && !words.empty() && words[0].after <= others_begun &&
            !(words[0].is_first && words[0].record.alone && frames_out < begun);
    if (!valid && !stalls.enabled) return;
    Record record = valid ? words[0].record : Record{};
    if (!valid) {
      for (uint8_t &byte : record.data) byte = random_bits();
      record.last = random_bits() & 1;
      record.user = random_bits() & 1;
    }
    std::memcpy(data, record.data, GG_BYTES);
    last = record.last;
    user = record.user;
  }

  // Just before the clock's edge. Tells whether a word passes.
  bool sample() {
    is_taken = !valid || ready;
    if (!(valid && ready)) return false;
    begun += words[0].is_first;
    words.pop_front();
    return true;
  }
};

}  // namespace

#define SOURCE(port) \
  Source{top.port##_TVALID, top.port##_TREADY, top.port##_TLAST, top.port##_TUSER, &top.port##_TDATA, {stalls}}

int main(int count, char **arguments) {
  const uint64_t seed = std::strtoull(arguments[3], nullptr, 10);
  const bool stalls = std::atoi(arguments[4]);
  const uint64_t patience = std::strtoull(arguments[5], nullptr, 10);
  const uint64_t most_words = std::strtoull(arguments[6], nullptr, 10);
  random_bits.seed(seed);
  VerilatedContext context;
  context.randReset(2);
  context.randSeed(int(seed % 0x7FFFFFFF) + 1);
  context.assertOn(false);
  context.traceEverOn(count > 7);
  Vtop top(&context);
#if VM_TRACE
  Waves waves;
  top.trace(&waves, 99);
  waves.open(arguments[7]);
#endif
  const auto edge = [&](bool clock) {
    top.ap_clk = clock;
    top.eval();
#if VM_TRACE
    waves.dump(context.time());
#endif
    context.timeInc(1);
  };

  Source a = SOURCE(s_axis_a);
#if GG_LOADS
  Source b = SOURCE(s_axis_b);
#else
  CData none = 0;
  Record nowhere;
  Source b = {none, none, none, none, nowhere.data, {false}};
#endif
  for (const Record &record : read_records(arguments[1])) {
    record.port == 'a' ? a.add(record, b.frames) : b.add(record, a.frames);
  }
  top.ap_rst_n = a.valid = b.valid = 0;
  for (int cycle = 0; cycle < 4; ++cycle) edge(false), edge(true);
  top.ap_rst_n = 1;
  context.assertOn(true);

  std::FILE *output = open_or_exit(arguments[2], "wb");
  std::vector<uint64_t> starts;
  Stalls c_stalls = {stalls};
  Record held = {};
  bool is_held = false;
  size_t frames_out = 0, words_out = 0;
  const char *failure = nullptr;
  // After the last frame it runs on for a while, to see that nothing follows.
  for (uint64_t cycle = 0, quiet = 0; !failure && (frames_out < a.frames || quiet < 100); ++cycle) {
    const size_t b_begun = b.begun;
    b.drive(a.begun, 0);
    a.drive(b_begun, frames_out);
    top.m_axis_c_TREADY = !c_stalls.next();
    edge(false);

    quiet = a.sample() | b.sample() ? 0 : quiet + 1;
    starts.resize(a.begun, cycle);
    Record word = {0, 'c', top.m_axis_c_TLAST, top.m_axis_c_TUSER};
    std::memcpy(word.data, &top.m_axis_c_TDATA, GG_BYTES);
    if (is_held && (!top.m_axis_c_TVALID || std::memcmp(&word, &held, sizeof word))) {
      failure = "m_axis_c changed or withdrew a word that was not yet taken";
    } else if (top.m_axis_c_TVALID && frames_out == starts.size()) {
      failure = "m_axis_c has a word, but no frame is under way";
    } else if (top.m_axis_c_TVALID && top.m_axis_c_TREADY) {
      word.cycles = cycle + 1 - starts[frames_out];
      std::fwrite(&word, sizeof word, 1, output);
      frames_out += word.last;
      quiet = 0;
      if (++words_out > most_words) failure = "m_axis_c sends more words than its frames have";
    }
    is_held = top.m_axis_c_TVALID && !top.m_axis_c_TREADY;
    held = word;
    if (quiet > patience) failure = "the block hangs: no word passes on any port";
    edge(true);
  }
  top.final();
#if VM_TRACE
  waves.close();
#endif
  if (failure) std::printf("FAIL: %s\n", failure);
  return std::fclose(output) != 0 ? 3 : failure != nullptr;
}
