// One AXI4 slave port: the bursts in flight, the buffers behind them, and the checks on both.
// When anything happens is decided elsewhere, by a Timing.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <stdexcept>
#include <string>
#include <vector>

namespace gg {

constexpr unsigned kMaxWordBytes = 128;

// Thrown when the kernel breaks a rule.
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Memory owned by the caller. `used` gives, per bus word, how many of its leading bytes are
// elements of the operand.
struct Buffer {
  std::string name;
  uint64_t address, bytes;
  uint8_t *data;
  const uint8_t *used;
  bool readable, writable;
};

struct Address {
  bool valid = false;
  uint64_t address = 0;
  unsigned len = 0, size = 0, burst = 0, lock = 0, cache = 0;
};

struct WriteBeat {
  std::array<uint8_t, kMaxWordBytes> data;
  std::array<uint8_t, kMaxWordBytes / 8> strobes;
  bool last;
};

// What the master drives in this cycle.
struct Master {
  Address ar, aw;
  bool wvalid = false, rready = false, bready = false;
  WriteBeat w;
};

// What the slave drives in this cycle.
struct Slave {
  bool arready = false, awready = false, wready = false;
  bool rvalid = false, rlast = false, bvalid = false;
  unsigned rresp = 0, bresp = 0;
  std::array<uint8_t, kMaxWordBytes> rdata{};
};

struct Burst {
  const Buffer *buffer;
  uint64_t offset;  // bytes into the buffer
  unsigned beats;
  unsigned response;
  uint64_t accepted;       // the cycle of its address
  unsigned moved = 0;      // beats so far
  uint64_t completed = 0;  // the cycle by which a write had its address and all its data
};

// What a Timing lets a port offer in the next cycle.
struct Grant {
  bool ar, aw, w, r, b;
};

class Port {
 public:
  Port(unsigned index, unsigned word_bytes) : index_(index), word_bytes_(word_bytes) {}

  Master master;
  Slave slave;
  std::deque<Buffer> buffers;
  std::deque<Burst> reads;      // accepted, with beats still to deliver
  std::deque<Burst> writes;     // accepted, with beats still to receive
  std::deque<Burst> responses;  // received, not yet acknowledged
  // What was transferred in the cycle just sampled.
  Grant moved{};

  // Takes the transfers of this cycle. Throws Violation.
  void sample(uint64_t cycle);
  // Sets `slave` for the next cycle. An offer that is not yet taken stays up.
  void drive(const Grant &grant);
  // Forgets everything in flight.
  void reset();
  // Answers the read or write burst that comes after `skipped` others with `response`.
  void inject_error(bool write, unsigned skipped, unsigned response);

  bool has_early_data() const { return !early_.empty(); }
  // What is in flight, in words; empty if nothing is.
  std::string in_flight() const;

 private:
  struct Error {
    unsigned skipped = 0, response = 0;
    unsigned next();
  };

  Burst accept(const Address &request, bool write, uint64_t cycle);
  void match_write_data(uint64_t cycle);
  void commit(const Burst &burst);
  [[noreturn]] void fail(const std::string &what) const;

  unsigned index_, word_bytes_;
  std::deque<WriteBeat> early_;   // data ahead of its address
  std::deque<WriteBeat> posted_;  // data that reaches memory only with its response
  Error read_error_, write_error_;
  bool just_reset_ = false;
};

using Ports = std::vector<Port>;

}  // namespace gg
