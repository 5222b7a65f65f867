// Watches the head of the A and B chains and the end of the drain chain.
#pragma once

#include <deque>

#include "kernel/streams.h"
#include "sim/scheduler.h"
#include "wire.h"

namespace GG_KERNEL {
// The `distance` of the dependence pragma on a PE's sums.
constexpr uint32_t kDeclaredDistance = GG_DISTANCE;
}  // namespace GG_KERNEL

namespace gg_sim {

namespace kernel = ::GG_KERNEL;

struct Monitor {
  enum Stream { kA, kB, kDrain, kStreams };

  explicit Monitor(uint64_t most = 0, bool trace = false)
      : most_cycles(most), tracing(trace), written(most ? kernel::kStepCycles : 0) {}

  // Adds a word's bit patterns, in the format that they had in memory.
  template <typename Stored, typename Carried, typename Values>
  void record(Stream stream, const Values &values) {
    if (!tracing) return;
    for (const auto &value : values.at) {
      traces[stream].push_back(Stored::to_bits(kernel::convert<Stored, Carried>(value)));
    }
  }

  // Vitis trusts the dependence pragma, and C++ ignores it: a sum that came back sooner than
  // declared would simulate correctly and lose terms on the board.
  void check_distance(const kernel::BWord &word) {
    if (word.address >= written.size()) Runtime::fail("no PE has a sum %u", unsigned(word.address));
    uint64_t &last = written[word.address];
    if (!word.first_k && cycle - last < kernel::kDeclaredDistance) {
      Runtime::fail("accumulator hazard: sum %u is read %u cycles after it was updated, but the "
                    "declared dependence distance is %u",
                    unsigned(word.address), unsigned(cycle - last), kernel::kDeclaredDistance);
    }
    last = cycle;
  }

  // The chain has B in the multipliers' own form, so its values are taken from the rows that the
  // sequencer was given. Each step of k starts at address 0, and repeats its first row.
  void record_b(const kernel::BWord &word) {
    if (word.address == 0) row_of_b.clear();
    if (word.row_start) column = 0;
    if (column == row_of_b.size()) {
      row_of_b.push_back(word.terms == 0 ? kernel::BValues() : rows_of_b.front());
      if (word.terms != 0) rows_of_b.pop_front();
    }
    record<kernel::FormatB, kernel::ChainB>(kB, row_of_b[column++]);
  }

  void see(const kernel::ABeat &beat) { record<kernel::FormatA, kernel::ChainA>(kA, beat.values); }

  void see(const kernel::DrainWord &word) {
    record<kernel::FormatSum, kernel::FormatSum>(kDrain, word.values);
  }

  void see(const kernel::BWord &word) {
    constexpr uint64_t kReportEvery = (1 << 22) / kernel::kPes;
    if (++cycle > most_cycles) Runtime::fail("stream b_chain[0] does not end when the work does");
    bubbles += word.rows == 0;
    if (word.rows == 0) return;
    check_distance(word);
    if (tracing) record_b(word);
    if ((cycle - bubbles) % kReportEvery == 0) {
      wire::write_number(cycle - bubbles);
      wire::flush();
    }
  }

  uint64_t most_cycles;
  bool tracing;
  uint64_t cycle = 0, bubbles = 0;
  std::vector<uint64_t> written;  // the cycle in which each sum was last updated
  std::vector<uint64_t> traces[kStreams];
  std::deque<kernel::BValues> rows_of_b, row_of_b;
  size_t column = 0;
};

static Monitor monitor;

template <typename T>
void watch(const void *pointer) {
  const T &word = *static_cast<const T *>(pointer);
  if (!word.end) monitor.see(word);
}

inline void watch_stream(const std::string &name, Channel &channel) {
  static const std::string drain_end = "drain_chain[" + std::to_string(kernel::kPes - 1) + "]";
  if (name == "a_chain[0]") channel.watcher = watch<kernel::ABeat>;
  if (name == "b_chain[0]") channel.watcher = watch<kernel::BWord>;
  if (name == "b_rows" && monitor.tracing) {
    channel.watcher = [](const void *values) {
      monitor.rows_of_b.push_back(*static_cast<const kernel::BValues *>(values));
    };
  }
  if (name == drain_end) channel.watcher = watch<kernel::DrainWord>;
}

}  // namespace gg_sim
