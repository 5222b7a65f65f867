#include "axi_port.h"

#include <cstdio>
#include <cstring>

namespace gg {
namespace {

constexpr uint64_t kPageBytes = 4096;
constexpr unsigned kIncrementing = 1;
constexpr unsigned kModifiableBufferable = 3;

std::string hex(uint64_t value) {
  char text[20];
  std::snprintf(text, sizeof text, "0x%llx", static_cast<unsigned long long>(value));
  return text;
}

bool strobe(const WriteBeat &beat, unsigned byte) { return beat.strobes[byte / 8] >> byte % 8 & 1; }

}  // namespace

void Port::sample(uint64_t cycle) {
  moved = {master.ar.valid && slave.arready, master.aw.valid && slave.awready,
           master.wvalid && slave.wready, slave.rvalid && master.rready,
           slave.bvalid && master.bready};
  if (just_reset_ && (master.ar.valid || master.aw.valid || master.wvalid)) {
    fail("VALID is high in the first cycle after reset");
  }
  just_reset_ = false;
  if (moved.r) {
    slave.rvalid = false;
    if (++reads.front().moved == reads.front().beats) reads.pop_front();
  }
  if (moved.b) {
    slave.bvalid = false;
    commit(responses.front());
    responses.pop_front();
  }
  if (moved.ar) reads.push_back(accept(master.ar, false, cycle));
  if (moved.aw) writes.push_back(accept(master.aw, true, cycle));
  if (moved.w) early_.push_back(master.w);
  match_write_data(cycle);
}

void Port::drive(const Grant &grant) {
  slave.arready = grant.ar;
  slave.awready = grant.aw;
  slave.wready = grant.w;
  if (grant.r && !slave.rvalid && !reads.empty()) {
    const Burst &burst = reads.front();
    slave.rvalid = true;
    slave.rlast = burst.moved + 1 == burst.beats;
    slave.rresp = burst.response;
    const uint8_t *word = burst.buffer->data + burst.offset + burst.moved * word_bytes_;
    std::memcpy(slave.rdata.data(), word, word_bytes_);
    if (burst.response) slave.rdata.fill(0xEE);
  }
  if (grant.b && !slave.bvalid && !responses.empty()) {
    slave.bvalid = true;
    slave.bresp = responses.front().response;
  }
}

void Port::reset() {
  slave = {};
  moved = {};
  reads.clear();
  writes.clear();
  responses.clear();
  early_.clear();
  posted_.clear();
  just_reset_ = true;
}

void Port::inject_error(bool write, unsigned skipped, unsigned response) {
  (write ? write_error_ : read_error_) = {skipped, response};
}

unsigned Port::Error::next() {
  if (skipped > 0) {
    --skipped;
    return 0;
  }
  const unsigned now = response;
  response = 0;
  return now;
}

std::string Port::in_flight() const {
  std::string text;
  const auto add = [&](size_t count, const char *what) {
    if (count) text += (text.empty() ? "" : ", ") + std::to_string(count) + what;
  };
  add(reads.size(), " read burst(s) not yet delivered");
  add(writes.size(), " write burst(s) short of data");
  add(early_.size(), " write beat(s) without an address");
  add(responses.size(), " write response(s) not yet taken");
  return text.empty() ? text : "gmem" + std::to_string(index_) + " has " + text;
}

Burst Port::accept(const Address &request, bool write, uint64_t cycle) {
  const unsigned beats = request.len + 1;
  const uint64_t start = request.address, bytes = uint64_t{beats} * word_bytes_;
  const auto refuse = [&](const std::string &why) {
    fail(std::string(write ? "the write of " : "the read of ") + std::to_string(beats) +
         " word(s) at " + hex(start) + " " + why);
  };
  if (request.burst != kIncrementing) refuse("is not an INCR burst");
  if (1u << request.size != word_bytes_) refuse("is not at the full bus width");
  if (request.lock != 0) refuse("is locked or exclusive");
  if (request.cache != kModifiableBufferable) refuse("has a CACHE other than 3");
  if (start % word_bytes_ != 0) refuse("does not start on a bus word");
  if (start % kPageBytes + bytes > kPageBytes) refuse("crosses a 4 KiB boundary");

  std::string why = "is outside this port's buffers";
  for (const Buffer &buffer : buffers) {
    const uint64_t offset = start - buffer.address;
    if (start < buffer.address || offset >= buffer.bytes) continue;
    if (bytes > buffer.bytes - offset) {
      why = "runs past the end of " + buffer.name;
    } else if (!(write ? buffer.writable : buffer.readable)) {
      why = "is in " + buffer.name + ", which this call must not " + (write ? "write" : "read");
    } else if (!write && std::memchr(buffer.used + offset / word_bytes_, 0, beats)) {
      why = "takes a word that holds no element of " + buffer.name;
    } else {
      return {&buffer, offset, beats, (write ? write_error_ : read_error_).next(), cycle};
    }
  }
  refuse(why);
  return {};
}

void Port::match_write_data(uint64_t cycle) {
  for (; !early_.empty() && !writes.empty(); early_.pop_front()) {
    Burst &burst = writes.front();
    const WriteBeat &beat = early_.front();
    const uint64_t offset = burst.offset + burst.moved++ * word_bytes_;
    if (beat.last != (burst.moved == burst.beats)) {
      fail(std::string("WLAST is ") + (beat.last ? "high" : "low") + " on beat " +
           std::to_string(burst.moved) + " of " + std::to_string(burst.beats) +
           " of the write at " + hex(burst.buffer->address + burst.offset));
    }
    for (unsigned byte = burst.buffer->used[offset / word_bytes_]; byte < word_bytes_; ++byte) {
      if (!strobe(beat, byte)) continue;
      fail("a write strobe is set for the byte at " + hex(burst.buffer->address + offset + byte) +
           ", which is no element of " + burst.buffer->name);
    }
    posted_.push_back(beat);
    if (beat.last) {
      burst.completed = cycle;
      responses.push_back(burst);
      writes.pop_front();
    }
  }
}

void Port::commit(const Burst &burst) {
  uint8_t *word = burst.buffer->data + burst.offset;
  for (unsigned i = 0; i < burst.beats; ++i, word += word_bytes_, posted_.pop_front()) {
    if (burst.response) continue;
    const WriteBeat &beat = posted_.front();
    for (unsigned byte = 0; byte < word_bytes_; ++byte) {
      if (strobe(beat, byte)) word[byte] = beat.data[byte];
    }
  }
}

void Port::fail(const std::string &what) const {
  throw Violation("gmem" + std::to_string(index_) + ": " + what);
}

}  // namespace gg
