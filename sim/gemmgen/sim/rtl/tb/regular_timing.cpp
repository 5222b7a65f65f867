// The `ideal`, `ddr` and `device` memories. The cycle model must agree with this file.
#include <algorithm>
#include <map>

#include "timing.h"

namespace gg {
namespace {

// From a read's address to its first word, and from a write's last word to its response.
constexpr uint64_t kDelay = 64;
// A shorter burst costs its bank this many words all the same.
constexpr unsigned kLeastWords = 4;

bool response_is_due(const Port &port, uint64_t cycle) {
  return !port.responses.empty() && port.responses.front().completed + kDelay <= cycle;
}

class Ideal final : public Timing {
  void advance(Ports &ports, uint64_t cycle) override {
    const uint64_t next = cycle + 1;
    for (Port &port : ports) {
      const bool read = !port.reads.empty() && port.reads.front().accepted + kDelay <= next;
      port.drive({true, true, true, read, response_is_due(port, next)});
    }
  }
  void reset() override {}
};

// A read claims its bank when its delay is over, and a write in the cycle after its address.
// Claims are served in turn, and each gives every word of its burst a cycle from which it may move.
class Banked final : public Timing {
 public:
  Banked(const std::array<unsigned, kPorts> &banks, double words_per_cycle)
      : banks_(banks), word_cycles_(1 / words_per_cycle) {}

 private:
  struct Waiting {
    uint64_t due;
    unsigned beats;
  };
  using Slots = std::deque<uint64_t>;
  struct Schedule {
    std::deque<Waiting> waiting;
    Slots reads, writes;
  };

  void advance(Ports &ports, uint64_t cycle) override {
    const uint64_t next = cycle + 1;
    for (unsigned i = 0; i < kPorts; ++i) {
      auto &waiting = schedules_[i].waiting;
      if (ports[i].moved.ar) waiting.push_back({cycle + kDelay, ports[i].master.ar.len + 1});
      if (!waiting.empty() && waiting.front().due <= next) {
        claim(i, waiting.front().beats, next, schedules_[i].reads);
        waiting.pop_front();
      }
    }
    for (unsigned i = 0; i < kPorts; ++i) {
      Port &port = ports[i];
      Schedule &schedule = schedules_[i];
      if (port.moved.aw) claim(i, port.master.aw.len + 1, next, schedule.writes);
      if (port.moved.r) schedule.reads.pop_front();
      if (port.moved.w) schedule.writes.pop_front();
      port.drive({true, true, is_due(schedule.writes, next), is_due(schedule.reads, next),
                  response_is_due(port, next)});
    }
  }

  void reset() override {
    schedules_ = {};
    free_from_.clear();
  }

  void claim(unsigned port, unsigned beats, uint64_t cycle, Slots &slots) {
    double &free_from = free_from_[banks_[port]];
    const double start = std::max<double>(cycle, free_from);
    for (unsigned i = 0; i < beats; ++i) slots.push_back(start + i * word_cycles_);
    free_from = start + std::max(beats, kLeastWords) * word_cycles_;
  }

  static bool is_due(const Slots &slots, uint64_t cycle) {
    return !slots.empty() && slots.front() <= cycle;
  }

  std::array<unsigned, kPorts> banks_;
  double word_cycles_;
  std::array<Schedule, kPorts> schedules_;
  std::map<unsigned, double> free_from_;
};

}  // namespace

std::unique_ptr<Timing> ideal_timing() { return std::make_unique<Ideal>(); }

std::unique_ptr<Timing> banked_timing(const std::array<unsigned, kPorts> &banks,
                                      double words_per_cycle) {
  return std::make_unique<Banked>(banks, words_per_cycle);
}

}  // namespace gg
