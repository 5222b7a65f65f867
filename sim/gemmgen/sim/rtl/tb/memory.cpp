// The simulated memory as a C library. The bench's SystemVerilog calls it through DPI in every
// cycle (gg_bench_pkg.sv), and its Python through ctypes between calls (memory.py).
#include <cstdio>
#include <cstring>

#include "timing.h"

namespace {

constexpr uint64_t kSettlingCycles = 2;

// The memory's side of one copy of the kernel.
struct Unit {
  gg::Ports ports;
  std::unique_ptr<gg::Timing> timing = gg::ideal_timing();
  uint64_t cycle = 0, settled = 0;  // in all, and since the last reset
  std::string failure;

  // The watchdog, which is off while `most_quiet` is 0.
  uint64_t most_quiet = 0, most_busy = 0;
  uint64_t quiet = 0, busy = 0, computed = 0;
  bool hung = false;
  std::string notes;

  bool recording = false;
  std::array<std::vector<uint32_t>, 3> records;
};

std::deque<Unit> units(1);
Unit *unit = &units.front();
gg::Banks banks;
std::vector<std::string> checkers;  // their names, by number

// In the order of gg_bench_pkg::fault_e.
constexpr const char *kFaults[] = {
    "a word was lost: valid fell before the stream was ready",
    "a word was lost: its data changed before the stream was ready",
    "more credits are taken than there are",
    "more credits come back than were taken",
    "accumulator word %d is read %d cycle(s) before its pending write lands",
};

// Bits of what gg_clock returns, as in gg_bench_pkg::verdict_t.
enum Verdict { kFailed = 1, kHung = 2, kRecording = 4 };

void fail(const std::string &message) {
  if (unit->failure.empty()) unit->failure = message;
}

void watch(bool active) {
  if (unit->most_quiet == 0) return;
  unit->quiet = active ? 0 : unit->quiet + 1;
  unit->busy += active;
  if (unit->quiet > unit->most_quiet) {
    unit->hung = true;
    fail("hang: nothing has moved for " + std::to_string(unit->most_quiet) + " cycles");
  } else if (unit->busy > unit->most_busy) {
    unit->hung = true;
    fail("hang: the kernel is still busy after several times the work that this call needs");
  }
}

}  // namespace

extern "C" {

// Set-up.

// Every other function acts on the unit that was selected last.
void gg_select(unsigned index) {
  if (index >= units.size()) units.resize(index + 1);
  unit = &units[index];
}

void gg_open(unsigned ports, unsigned word_bytes) {
  *unit = {};
  banks.clear();
  for (unsigned i = 0; i < ports; ++i) unit->ports.emplace_back(i, word_bytes);
}

// Takes one channel for each port.
void gg_use_banks(const gg::Channel *channels) {
  unit->timing = gg::banked_timing({channels, channels + unit->ports.size()}, banks);
}

void gg_use_hostile(uint64_t seed, bool in_order) {
  unit->timing = gg::hostile_timing(unit->ports.size(), seed, in_order);
}

// Forgets the buffers, the bursts that point into them, and the last call's findings.
void gg_clear(bool recording) {
  for (gg::Port &port : unit->ports) {
    if (!port.in_flight().empty()) port.reset();
    port.buffers.clear();
    port.inject_error(false, 0, 0);
    port.inject_error(true, 0, 0);
  }
  unit->timing->reset();
  unit->failure.clear();
  unit->notes.clear();
  unit->records = {};
  unit->recording = recording;
}

void gg_map(unsigned port, const char *name, uint64_t address, uint64_t bytes, uint8_t *data,
            const uint8_t *used, bool readable, bool writable) {
  unit->ports[port].buffers.push_back({name, address, bytes, data, used, readable, writable});
}

// Closes all but a port's first `count` buffers. No burst may be under way in the others.
void gg_keep_buffers(unsigned port, unsigned count) {
  std::deque<gg::Buffer> &buffers = unit->ports[port].buffers;
  while (buffers.size() > count) buffers.pop_back();
}

void gg_inject_error(unsigned port, bool write, unsigned skipped, unsigned response) {
  unit->ports[port].inject_error(write, skipped, response);
}

// Fails after `most_quiet` cycles in a row without activity, or `most_busy` in all with it.
void gg_watch(uint64_t most_quiet, uint64_t most_busy) {
  unit->most_quiet = most_quiet;
  unit->most_busy = most_busy;
  unit->quiet = unit->busy = unit->computed = 0;
  unit->hung = false;
}

// Findings.

const char *gg_failure() { return unit->failure.c_str(); }
const char *gg_notes() { return unit->notes.c_str(); }
uint64_t gg_computed() { return unit->computed; }
uint64_t gg_record_words(unsigned stream) { return unit->records[stream].size(); }
const uint32_t *gg_record_data(unsigned stream) { return unit->records[stream].data(); }

const char *gg_in_flight(unsigned port) {
  static std::string text;
  text = unit->ports[port].in_flight();
  return text.c_str();
}

// One cycle: the channels whose VALID is high, then gg_clock, then gg_outputs for each port.

void gg_address(int port, uint8_t write, uint64_t address, int len, int size, int burst, int lock,
                int cache) {
  gg::Master &master = unit->ports[port].master;
  (write ? master.aw : master.ar) = {true,           address,        unsigned(len), unsigned(size),
                                     unsigned(burst), unsigned(lock), unsigned(cache)};
}

void gg_write_data(int port, const uint32_t *data, const uint32_t *strobes, uint8_t last) {
  gg::Master &master = unit->ports[port].master;
  master.wvalid = true;
  std::memcpy(master.w.data.data(), data, master.w.data.size());
  std::memcpy(master.w.strobes.data(), strobes, master.w.strobes.size());
  master.w.last = last;
}

// `rready` and `bready` hold a bit per port.
int gg_clock(uint8_t reset, int rready, int bready, uint8_t computing, uint8_t draining) {
  if (unit->ports.empty()) return 0;
  if (reset) {
    for (gg::Port &port : unit->ports) port.reset();
    unit->timing->reset();
  } else if (unit->failure.empty()) {
    try {
      bool active = computing || draining;
      for (unsigned i = 0; i < unit->ports.size(); ++i) {
        gg::Port &port = unit->ports[i];
        port.master.rready = rready >> i & 1;
        port.master.bready = bready >> i & 1;
        port.sample(unit->cycle);
        active |= port.moved.ar || port.moved.aw || port.moved.w || port.moved.r || port.moved.b;
      }
      unit->timing->advance(unit->ports, unit->cycle);
      unit->computed += computing;
      watch(active);
    } catch (const gg::Violation &violation) {
      fail(violation.what());
    }
  }
  for (gg::Port &port : unit->ports) {
    port.master.ar.valid = port.master.aw.valid = port.master.wvalid = false;
  }
  ++unit->cycle;
  unit->settled = reset ? 0 : unit->settled + 1;
  const int verdict = (unit->failure.empty() ? 0 : kFailed) | (unit->hung ? kHung : 0) |
                      (unit->recording ? kRecording : 0);
  unit->hung = false;  // so that each stream reports once
  return verdict;
}

// Returns the slave's control signals, packed as gg_bench_pkg::slave_t.
int gg_outputs(int port, uint32_t *rdata) {
  if (unit->ports.empty()) return 0;
  const gg::Slave &slave = unit->ports[port].slave;
  std::memcpy(rdata, slave.rdata.data(), slave.rdata.size());
  return slave.arready | slave.awready << 1 | slave.wready << 2 | slave.rvalid << 3 |
         slave.rlast << 4 | slave.bvalid << 5 | slave.rresp << 6 | slave.bresp << 8;
}

// For the checkers.

int gg_name_checker(const char *name) {
  checkers.emplace_back(name);
  return checkers.size() - 1;
}

// Registers hold anything before a reset has reached them, so the checkers count only after it.
void gg_check_failed(int id, int fault, int first, int second) {
  if (unit->settled < kSettlingCycles) return;
  char what[128];
  std::snprintf(what, sizeof what, kFaults[fault], first, second);
  fail(checkers[id] + ": " + what);
}

void gg_note_stream(int id, uint8_t valid, uint8_t ready) {
  if (valid != ready) unit->notes += (valid ? "blocked " : "starved ") + checkers[id] + "\n";
}

void gg_note_exhausted(int id) { unit->notes += "exhausted " + checkers[id] + "\n"; }

void gg_record(int stream, uint32_t word) { unit->records[stream].push_back(word); }

}  // extern "C"
