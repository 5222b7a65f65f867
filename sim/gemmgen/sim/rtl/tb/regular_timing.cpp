// The `ideal`, `ddr` and `device` memories. The cycle model must agree with this file.
#include <algorithm>
#include <utility>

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
  Banked(std::vector<Channel> channels, Banks &banks)
      : channels_(std::move(channels)), banks_(banks), schedules_(channels_.size()) {}

 private:
  struct Waiting {
    uint64_t due;
    unsigned beats;
  };

  // The words of one direction of a port, each with the cycle from which its bank lets it move.
  struct Words {
    std::deque<uint64_t> slots;
    double port_free_from = 0;

    bool is_due(uint64_t cycle) const {
      return !slots.empty() && slots.front() <= cycle && port_free_from <= cycle;
    }
    void move(uint64_t cycle, const Channel &channel) {
      slots.pop_front();
      port_free_from = cycle + 1 / channel.port_rate;
    }
  };

  struct Schedule {
    std::deque<Waiting> waiting;
    Words reads, writes;
  };

  void advance(Ports &ports, uint64_t cycle) override {
    const uint64_t next = cycle + 1;
    for (unsigned i = 0; i < ports.size(); ++i) {
      auto &waiting = schedules_[i].waiting;
      if (ports[i].moved.ar) waiting.push_back({cycle + kDelay, ports[i].master.ar.len + 1});
      if (!waiting.empty() && waiting.front().due <= next) {
        claim(channels_[i], waiting.front().beats, next, schedules_[i].reads);
        waiting.pop_front();
      }
    }
    for (unsigned i = 0; i < ports.size(); ++i) {
      Port &port = ports[i];
      Schedule &schedule = schedules_[i];
      const Channel &channel = channels_[i];
      if (port.moved.aw) claim(channel, port.master.aw.len + 1, next, schedule.writes);
      if (port.moved.r) schedule.reads.move(cycle, channel);
      if (port.moved.w) schedule.writes.move(cycle, channel);
      port.drive({port.reads.size() < channel.most_in_flight,
                  port.writes.size() + port.responses.size() < channel.most_in_flight,
                  schedule.writes.is_due(next), schedule.reads.is_due(next),
                  response_is_due(port, next)});
    }
  }

  // The banks stay claimed, since other units may be using them.
  void reset() override { schedules_.assign(channels_.size(), {}); }

  void claim(const Channel &channel, unsigned beats, uint64_t cycle, Words &words) {
    double &free_from = banks_[channel.bank];
    const double start = std::max<double>(cycle, free_from), word_cycles = 1 / channel.bank_rate;
    for (unsigned i = 0; i < beats; ++i) words.slots.push_back(start + i * word_cycles);
    free_from = start + std::max(beats, kLeastWords) * word_cycles;
  }

  std::vector<Channel> channels_;
  Banks &banks_;
  std::vector<Schedule> schedules_;
};

}  // namespace

std::unique_ptr<Timing> ideal_timing() { return std::make_unique<Ideal>(); }

std::unique_ptr<Timing> banked_timing(std::vector<Channel> channels, Banks &banks) {
  return std::make_unique<Banked>(std::move(channels), banks);
}

}  // namespace gg
