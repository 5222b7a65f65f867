// The `hostile` memory: as awkward as AXI4 allows, and the same for the same seed.
#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <random>

#include "timing.h"

namespace gg {
namespace {

// Well below the quiet time that the watchdog takes for a hang.
constexpr unsigned kLongestStall = 1500;

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  uint64_t bits() { return engine_(); }
  unsigned below(unsigned bound) { return engine_() % bound; }
  unsigned pick(std::initializer_list<unsigned> values) {
    return values.begin()[below(values.size())];
  }

 private:
  std::mt19937_64 engine_;
};

// Opens a channel at random, in spells of full speed, of gaps, and of no service at all.
class Gate {
 public:
  // One spell without service in `rarity` is a long one.
  bool is_open(Dice &dice, unsigned rarity) {
    if (spell_ == 0) {
      percent_ = dice.pick({100, 100, 100, 90, 70, 50, 20, 0});
      spell_ = 1 + dice.below(percent_ == 0 && dice.below(rarity) == 0 ? kLongestStall : 120);
    }
    --spell_;
    return percent_ == 100 || dice.below(100) < percent_;
  }

 private:
  unsigned percent_ = 0, spell_ = 0;
};

// How one port behaves during one call.
struct Habits {
  Gate ar, aw, w, r, b;
  bool ready_follows_valid, address_follows_data, data_follows_address;
  unsigned most_in_flight, longest_delay;
  unsigned read_delay = 1, response_delay = 1;  // of the burst that is next

  explicit Habits(Dice &dice)
      : ready_follows_valid(dice.below(3) == 0),
        address_follows_data(dice.below(3) == 0),
        data_follows_address(dice.below(3) == 0),
        most_in_flight(dice.pick({1, 2, 8, 1000, 1000, 1000})),
        longest_delay(most_in_flight < 8 ? dice.pick({1, 4, 16}) : dice.pick({1, 8, 64, 300})) {}
};

class Hostile final : public Timing {
 public:
  // A long stall on any port stops the kernel. However many ports it has, it meets as many stalls.
  Hostile(unsigned ports, uint64_t seed, bool in_order)
      : dice_(seed), rarity_(8 * ports / 3), in_order_(in_order) {
    for (unsigned i = 0; i < ports; ++i) habits_.emplace_back(dice_);
  }

 private:
  struct Turn {
    unsigned port;
    bool write;
  };

  void advance(Ports &ports, uint64_t cycle) override {
    for (unsigned i = 0; in_order_ && i < ports.size(); ++i) {
      const Port &port = ports[i];
      if ((port.moved.r && port.slave.rlast) || port.moved.b) queue_.pop_front();
      if (port.moved.ar) queue_.push_back({i, false});
      if (port.moved.aw) queue_.push_back({i, true});
    }
    for (unsigned i = 0; i < ports.size(); ++i) {
      Grant grant = decide(ports[i], habits_[i], cycle + 1);
      if (in_order_) {
        const bool first = !queue_.empty() && queue_.front().port == i;
        const bool writing = first && queue_.front().write;
        grant.r &= first && !writing;
        grant.w &= writing && ports[i].responses.empty();
        grant.b &= writing;
      }
      ports[i].drive(grant);
      scramble(ports[i].slave);
    }
  }

  void reset() override { queue_.clear(); }

  Grant decide(const Port &port, Habits &habits, uint64_t cycle) {
    const Master &master = port.master;
    if (port.moved.r && port.slave.rlast) habits.read_delay = 1 + dice_.below(habits.longest_delay);
    if (port.moved.b) habits.response_delay = 1 + dice_.below(habits.longest_delay);
    const auto open = [this](Gate &gate) { return gate.is_open(dice_, rarity_); };
    Grant grant{open(habits.ar), open(habits.aw), open(habits.w), open(habits.r), open(habits.b)};
    grant.ar &= port.reads.size() < habits.most_in_flight;
    grant.aw &= port.writes.size() + port.responses.size() < habits.most_in_flight;
    grant.r &= !port.reads.empty() && port.reads.front().accepted + habits.read_delay <= cycle;
    grant.b &= !port.responses.empty() &&
               port.responses.front().completed + habits.response_delay <= cycle;
    const bool data_waits = master.wvalid && !port.moved.w;
    if (habits.ready_follows_valid) {
      grant.ar &= master.ar.valid && !port.moved.ar;
      grant.aw &= master.aw.valid && !port.moved.aw;
      grant.w &= data_waits;
    }
    if (habits.address_follows_data) grant.aw &= data_waits || port.has_early_data();
    if (habits.data_follows_address) grant.w &= !port.writes.empty();
    return grant;
  }

  // A payload means nothing while its VALID is low.
  void scramble(Slave &slave) {
    const uint64_t noise = dice_.bits();
    if (!slave.rvalid) {
      for (unsigned i = 0; i < kMaxWordBytes; i += 8) std::memcpy(&slave.rdata[i], &noise, 8);
      slave.rlast = noise & 1;
      slave.rresp = noise >> 1 & 3;
    }
    if (!slave.bvalid) slave.bresp = noise >> 3 & 3;
  }

  Dice dice_;
  unsigned rarity_;
  bool in_order_;
  std::vector<Habits> habits_;
  std::deque<Turn> queue_;
};

}  // namespace

std::unique_ptr<Timing> hostile_timing(unsigned ports, uint64_t seed, bool in_order) {
  return std::make_unique<Hostile>(ports, seed, in_order);
}

}  // namespace gg
