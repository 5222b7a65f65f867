// Counts the cycles that the kernel would take if Vitis met II=1 in every loop.
//
// Each process has a clock of its own, which advances once in every turn of a pipelined loop and
// jumps ahead where the process would wait for a stream or for memory. Memory has a fixed latency,
// and no port waits for another. `gemmgen simulate` puts a `tick` in place of each pipeline pragma.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace gg_sim {

struct Clock {
  // A word's way through a stream, and memory's answer to a read or a write.
  static constexpr uint64_t kHop = 2, kLatency = 64;

  uint64_t now = 0;      // of the running process
  uint64_t horizon = 0;  // the latest cycle in which anything has happened

  static Clock &get() {
    static Clock clock;
    return clock;
  }

  static void tick() { ++get().now; }

  void wait_until(uint64_t cycle) { now = cycle > now ? cycle : now; }
  void reach(uint64_t cycle) { horizon = cycle > horizon ? cycle : horizon; }
};

// For each place of a stream, the cycle from which it can next be written or read.
class Places {
 public:
  explicit Places(size_t depth) : ready_(depth) {}

  void write() { pass(tail_, Clock::kHop); }
  void read() { pass(head_, 1); }

 private:
  void pass(size_t &place, uint64_t delay) {
    Clock &clock = Clock::get();
    clock.wait_until(ready_[place]);
    ready_[place] = clock.now + delay;
    if (++place == ready_.size()) place = 0;
  }

  std::vector<uint64_t> ready_;
  size_t head_ = 0, tail_ = 0;
};

}  // namespace gg_sim
