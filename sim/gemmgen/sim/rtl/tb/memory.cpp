// The simulated memory as a C library. The bench's SystemVerilog calls it through DPI in every
// cycle (gg_bench_pkg.sv), and its Python through ctypes between calls (memory.py).
#include <cstring>

#include "timing.h"

namespace {

constexpr uint64_t kSettlingCycles = 2;

struct State {
  gg::Ports ports;
  std::unique_ptr<gg::Timing> timing = gg::ideal_timing();
  uint64_t cycle = 0, settled = 0;  // in all, and since the last reset
  std::string failure;

  // The watchdog, which is off while `patience` is 0.
  uint64_t patience = 0, most_busy = 0;
  uint64_t quiet = 0, busy = 0, computed = 0;
  bool hung = false;
  std::string notes;

  bool recording = false;
  std::array<std::vector<uint32_t>, 3> records;
} state;

// Bits of what gg_clock returns, as in gg_bench_pkg::verdict_t.
enum Verdict { kFailed = 1, kHung = 2, kRecording = 4 };

void fail(const std::string &message) {
  if (state.failure.empty()) state.failure = message;
}

void watch(bool active) {
  if (state.patience == 0) return;
  state.quiet = active ? 0 : state.quiet + 1;
  state.busy += active;
  if (state.quiet > state.patience) {
    state.hung = true;
    fail("hang: nothing has moved for " + std::to_string(state.patience) + " cycles");
  } else if (state.busy > state.most_busy) {
    state.hung = true;
    fail("hang: the kernel is still busy after several times the work that this call needs");
  }
}

}  // namespace

extern "C" {

// Set-up.

void gg_open(unsigned word_bytes) {
  state = {};
  for (unsigned i = 0; i < gg::kPorts; ++i) state.ports.emplace_back(i, word_bytes);
}

void gg_use_ideal() { state.timing = gg::ideal_timing(); }

void gg_use_banks(unsigned bank0, unsigned bank1, unsigned bank2, double words_per_cycle) {
  state.timing = gg::banked_timing({bank0, bank1, bank2}, words_per_cycle);
}

void gg_use_hostile(uint64_t seed, bool in_order) {
  state.timing = gg::hostile_timing(seed, in_order);
}

// Forgets the buffers, the bursts that point into them, and the last call's findings.
void gg_clear(bool recording) {
  for (gg::Port &port : state.ports) {
    if (!port.in_flight().empty()) port.reset();
    port.buffers.clear();
    port.inject_error(false, 0, 0);
    port.inject_error(true, 0, 0);
  }
  state.timing->reset();
  state.failure.clear();
  state.notes.clear();
  state.records = {};
  state.recording = recording;
}

void gg_map(unsigned port, const char *name, uint64_t address, uint64_t bytes, uint8_t *data,
            const uint8_t *used, bool readable, bool writable) {
  state.ports[port].buffers.push_back({name, address, bytes, data, used, readable, writable});
}

void gg_inject_error(unsigned port, bool write, unsigned skipped, unsigned response) {
  state.ports[port].inject_error(write, skipped, response);
}

// Fails after `patience` cycles in a row without activity, or `most_busy` in all with it.
void gg_watch(uint64_t patience, uint64_t most_busy) {
  state.patience = patience;
  state.most_busy = most_busy;
  state.quiet = state.busy = state.computed = 0;
  state.hung = false;
}

// Findings.

const char *gg_failure() { return state.failure.c_str(); }
const char *gg_notes() { return state.notes.c_str(); }
uint64_t gg_computed() { return state.computed; }
uint64_t gg_record_words(unsigned stream) { return state.records[stream].size(); }
const uint32_t *gg_record_data(unsigned stream) { return state.records[stream].data(); }

const char *gg_in_flight(unsigned port) {
  static std::string text;
  text = state.ports[port].in_flight();
  return text.c_str();
}

// One cycle: the channels whose VALID is high, then gg_clock, then gg_outputs for each port.

void gg_address(int port, uint8_t write, uint64_t address, int len, int size, int burst, int lock,
                int cache) {
  gg::Master &master = state.ports[port].master;
  (write ? master.aw : master.ar) = {true,           address,        unsigned(len), unsigned(size),
                                     unsigned(burst), unsigned(lock), unsigned(cache)};
}

void gg_write_data(int port, const uint32_t *data, const uint32_t *strobes, uint8_t last) {
  gg::Master &master = state.ports[port].master;
  master.wvalid = true;
  std::memcpy(master.w.data.data(), data, master.w.data.size());
  std::memcpy(master.w.strobes.data(), strobes, master.w.strobes.size());
  master.w.last = last;
}

// `rready` and `bready` hold a bit per port.
int gg_clock(uint8_t reset, int rready, int bready, uint8_t computing, uint8_t draining) {
  if (state.ports.empty()) return 0;
  if (reset) {
    for (gg::Port &port : state.ports) port.reset();
    state.timing->reset();
  } else if (state.failure.empty()) {
    try {
      bool active = computing || draining;
      for (unsigned i = 0; i < gg::kPorts; ++i) {
        gg::Port &port = state.ports[i];
        port.master.rready = rready >> i & 1;
        port.master.bready = bready >> i & 1;
        port.sample(state.cycle);
        active |= port.moved.ar || port.moved.aw || port.moved.w || port.moved.r || port.moved.b;
      }
      state.timing->advance(state.ports, state.cycle);
      state.computed += computing;
      watch(active);
    } catch (const gg::Violation &violation) {
      fail(violation.what());
    }
  }
  for (gg::Port &port : state.ports) {
    port.master.ar.valid = port.master.aw.valid = port.master.wvalid = false;
  }
  ++state.cycle;
  state.settled = reset ? 0 : state.settled + 1;
  const int verdict = (state.failure.empty() ? 0 : kFailed) | (state.hung ? kHung : 0) |
                      (state.recording ? kRecording : 0);
  state.hung = false;  // so that each stream reports once
  return verdict;
}

// Returns the slave's control signals, packed as gg_bench_pkg::slave_t.
int gg_outputs(int port, uint32_t *rdata) {
  if (state.ports.empty()) return 0;
  const gg::Slave &slave = state.ports[port].slave;
  std::memcpy(rdata, slave.rdata.data(), slave.rdata.size());
  return slave.arready | slave.awready << 1 | slave.wready << 2 | slave.rvalid << 3 |
         slave.rlast << 4 | slave.bvalid << 5 | slave.rresp << 6 | slave.bresp << 8;
}

// For the checkers.

// Registers hold anything before a reset has reached them, so the checkers count only after it.
void gg_fail(const char *scope, const char *what) {
  if (state.settled >= kSettlingCycles) fail(std::string(scope) + ": " + what);
}

void gg_note_broken_offer(const char *scope, uint8_t valid) {
  gg_fail(scope, valid ? "a word was lost: its data changed before the stream was ready"
                       : "a word was lost: valid fell before the stream was ready");
}

void gg_note_stream(const char *scope, uint8_t valid, uint8_t ready) {
  if (valid != ready) state.notes += std::string(valid ? "blocked " : "starved ") + scope + "\n";
}

void gg_note_exhausted(const char *scope) {
  state.notes += std::string("exhausted ") + scope + "\n";
}

void gg_record(int stream, uint32_t word) { state.records[stream].push_back(word); }

}  // extern "C"
