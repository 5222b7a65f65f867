// Watches what enters the A and B chains, what leaves the drain chain, and the line buffer's orders.
#pragma once

#include "kernel/streams.h"
#ifdef GG_WINDOWS
#include "kernel/window_walk.h"
#endif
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

  template <typename Format, typename Values>
  void record(Stream stream, const Values &values) {
    if (!tracing) return;
    for (const auto &value : values.at) traces[stream].push_back(Format::to_bits(value));
  }

  // Vitis trusts the dependence pragma, and C++ ignores it: a sum that came back sooner than
  // declared would simulate correctly and lose terms on the board.
  void check_distance(const kernel::BOrders &word) {
    if (word.address >= written.size()) Runtime::fail("no PE has a sum %u", unsigned(word.address));
    uint64_t &last = written[word.address];
    if (!word.first_k && cycle - last < kernel::kDeclaredDistance) {
      Runtime::fail("accumulator hazard: sum %u is read %u cycles after it was updated, but the "
                    "declared dependence distance is %u",
                    unsigned(word.address), unsigned(cycle - last), kernel::kDeclaredDistance);
    }
    last = cycle;
  }

  void see(const kernel::BOrders &word) {
    if (skew_words > 0) return void(--skew_words);
    if (++cycle > most_cycles) Runtime::fail("stream b_chain[0] does not end when the work does");
    bubbles += word.rows == 0;
    if (word.rows == 0) return;
    check_distance(word);
    report_progress();
  }

#ifdef GG_WINDOWS
  // The line buffer's pragmas are trusted too.
  void see(const kernel::LineOrders &orders) {
    if (++line_cycle > most_cycles) Runtime::fail("stream line_orders does not end when the work does");
    settled.resize(kernel::kLineEntries);
    if (orders.stores) settled.at(orders.store_at) = line_cycle + kernel::kLineCycles;
    if (!orders.has_tap) return;
    if (!orders.is_padding && line_cycle < settled.at(orders.read_at)) {
      Runtime::fail("line buffer hazard: entry %u is read sooner after a store than the declared "
                    "dependence distance of %u", unsigned(orders.read_at), kernel::kLineCycles);
    }
    ++cycle;
    report_progress();
  }

  uint64_t line_cycle = 0;
  std::vector<uint64_t> settled;  // the cycle from which each entry may be read
#endif

  void report_progress() const {
    constexpr uint64_t kReportEvery = (1 << 22) / kernel::kPes;
    if ((cycle - bubbles) % kReportEvery == 0) {
      wire::write_number(cycle - bubbles);
      wire::flush();
    }
  }

  uint64_t most_cycles;
  bool tracing;
  uint64_t skew_words = GG_SKEW_WORDS;  // the skew sends these before the first orders
  uint64_t cycle = 0, bubbles = 0;
  std::vector<uint64_t> written;  // the cycle in which each sum was last updated
  std::vector<uint64_t> traces[kStreams];
};

static Monitor monitor;

// What the streams of a link carry: its words, or pieces of them, each with the word's orders.
template <typename Link>
using PieceOf = decltype(std::declval<std::remove_all_extents_t<Link>>().read());

inline void watch_stream(const std::string &name, Channel &channel) {
  static const std::string drain_end = "drain_chain[" + std::to_string(kernel::kLastSegment) + "]";
  if (name == "b_chain[0]" || name == "b_chain[0][0]") {
    channel.watcher = [](const void *pointer) {
      const auto &word = *static_cast<const PieceOf<kernel::BChain> *>(pointer);
      if (!word.end) monitor.see(word);
    };
  }
#ifdef GG_WINDOWS
  if (name == "line_orders") {
    channel.watcher = [](const void *pointer) {
      const auto &orders = *static_cast<const kernel::LineOrders *>(pointer);
      if (!orders.end) monitor.see(orders);
    };
  }
#endif
  if (name.compare(0, drain_end.size(), drain_end) == 0) {
    channel.watcher = [](const void *pointer) {
      const auto &word = *static_cast<const PieceOf<kernel::DrainChain> *>(pointer);
      if (!word.end) monitor.record<kernel::FormatSum>(Monitor::kDrain, word.values);
    };
  }
}

template <typename... Others>
kernel::AOperands traced_a(const kernel::AValues &values, const Others &...others) {
  monitor.record<kernel::FormatA>(Monitor::kA, values);
  return kernel::prepare_a(values, others...);
}

template <typename... Others>
kernel::BOperands traced_b(const kernel::BValues &values, const Others &...others) {
  monitor.record<kernel::FormatB>(Monitor::kB, values);
  return kernel::prepare_b(values, others...);
}

}  // namespace gg_sim

// The chains have the operands in the multipliers' own form, so they are traced just before that.
#define prepare_a ::gg_sim::traced_a
#define prepare_b ::gg_sim::traced_b
