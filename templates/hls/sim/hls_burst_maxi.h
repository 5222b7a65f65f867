// A stand-in for AMD's hls_burst_maxi.h. It fails where AMD's model does, and also where their AXI
// adapter would hang. Not for synthesis.
#pragma once

#include <deque>
#include <memory>

#include "ap_int.h"
#include "runtime.h"

namespace gg_sim {

// The requests in one direction, which are served in order.
class Requests {
 public:
  struct Burst {
    size_t first, end;
    uint64_t answered;  // the cycle of a read's first word, or of a write's response
  };

  void add(const Burst &burst) { bursts_.push_back(burst); }
  size_t count() const { return bursts_.size(); }
  const Burst &oldest() const { return bursts_.front(); }
  void drop_oldest() { bursts_.pop_front(); }

  // The offset of the next word. After its last word, a request is dropped.
  size_t serve() {
    const size_t offset = oldest().first + served_++;
    if (offset + 1 == oldest().end) {
      drop_oldest();
      served_ = 0;
    }
    return offset;
  }

  bool overlaps(const Burst &other) const {
    for (const Burst &burst : bursts_) {
      if (burst.first < other.end && other.first < burst.end) return true;
    }
    return false;
  }

  // Whether a word has been requested and not yet served.
  bool awaits(size_t offset) const {
    size_t served = served_;
    for (const Burst &burst : bursts_) {
      if (burst.first + served <= offset && offset < burst.end) return true;
      served = 0;
    }
    return false;
  }

 private:
  std::deque<Burst> bursts_;
  size_t served_ = 0;  // words of the oldest
};

// One pointer argument. A testbench may name it and narrow its limits.
class Memory {
 public:
  // AMD's adapter stops taking write responses once about 69 are uncollected, whatever
  // num_write_outstanding says, and their interconnect stops at 32 open writes.
  static constexpr size_t kMaxOpenWrites = 32;

  // As in the interface pragma.
  struct Limits {
    size_t burst, outstanding;
  };

  const char *name = "a memory argument";
  Limits read_limits = {SIZE_MAX, SIZE_MAX}, write_limits = read_limits;
  bool readable = true;
  // If it is known: for each of `words` words from the pointer on, how many bytes are elements.
  const uint8_t *used_bytes = nullptr;
  size_t words = 0;
  // The kernel's word `origin` is the first of those, and lies `place` words past the pointer.
  size_t origin = 0, place = 0;

  bool is_idle() const { return reads_.count() + writes_.count() + responses_.count() == 0; }

  void request_read(size_t offset, size_t length) {
    const Requests::Burst burst = checked("read", read_limits, offset, length, reads_.count());
    if (!readable) Runtime::fail("%s is read, but this call does not need its old values", name);
    if (writes_.overlaps(burst) || responses_.overlaps(burst)) {
      Runtime::fail("a read of %s at word %zu overlaps a write whose response is uncollected", name,
                    offset);
    }
    reads_.add(burst);
  }

  void request_write(size_t offset, size_t length) {
    const size_t open = writes_.count() + responses_.count();
    if (open == kMaxOpenWrites) {
      Runtime::fail("%s has more than %zu write responses uncollected, which can hang the adapter",
                    name, kMaxOpenWrites);
    }
    const Requests::Burst burst = checked("write", write_limits, offset, length, open);
    // Side by side, the write of a burst may begin before its last word has been read.
    if (Runtime::current()->is_in_call_order() && reads_.overlaps(burst)) {
      Runtime::fail("a write of %s at word %zu overlaps an open read", name, offset);
    }
    writes_.add(burst);
  }

  size_t next_read() {
    if (reads_.count() == 0) Runtime::fail("%s is read with no request open", name);
    Clock::get().wait_until(reads_.oldest().answered);
    return reads_.serve();
  }

  // `bytes` reaches to the last byte that is enabled.
  size_t next_write(size_t bytes) {
    if (writes_.count() == 0) Runtime::fail("%s is written with no request open", name);
    const Requests::Burst burst = writes_.oldest();
    const size_t offset = writes_.serve();
    if (offset + 1 == burst.end) responses_.add({burst.first, burst.end, answer_cycle()});
    if (reads_.awaits(offset)) {
      Runtime::fail("word %zu of %s is written while a read of it is open", offset, name);
    }
    if (used_bytes && bytes > used_bytes[offset]) {
      Runtime::fail("%s has a write past the last element of its word %zu", name, offset);
    }
    return offset;
  }

  void respond() {
    if (responses_.count() == 0) Runtime::fail("%s awaits a response to no finished write", name);
    // Vitis schedules a response kLatency stages after its write, so only a later one stalls.
    Clock::get().wait_until(responses_.oldest().answered - Clock::kLatency);
    Clock::get().reach(responses_.oldest().answered);
    responses_.drop_oldest();
  }

 private:
  static uint64_t answer_cycle() { return Clock::get().now + Clock::kLatency; }

  Requests::Burst checked(const char *kind, Limits limits, size_t offset, size_t length,
                          size_t open) const {
    if (length == 0 || length > limits.burst) {
      Runtime::fail("%s has a %s request of %zu words, not 1 to %zu", name, kind, length,
                    limits.burst);
    }
    if (open >= limits.outstanding) {
      Runtime::fail("%s has more than %zu %s requests outstanding, which can deadlock", name,
                    limits.outstanding, kind);
    }
    for (size_t word = offset; used_bytes && word != offset + length; ++word) {
      if (word >= words || used_bytes[word] == 0) {
        Runtime::fail("%s has a %s out of bounds: its word %zu is no part of this call", name,
                      kind, word);
      }
    }
    return {offset, offset + length, answer_cycle()};
  }

  Requests reads_, writes_, responses_;
};

}  // namespace gg_sim

namespace hls {

// Copies share the state of the argument that they were made from, and must not outlive it.
template <typename T>
class burst_maxi {
  static_assert((sizeof(T) & (sizeof(T) - 1)) == 0, "a word's size must be a power of two");

 public:
  burst_maxi(T *words) : words_(aligned(words)), owned_(new gg_sim::Memory), memory_(&*owned_) {}
  burst_maxi(T *words, gg_sim::Memory &memory) : words_(aligned(words)), memory_(&memory) {}
  burst_maxi(const burst_maxi &other) : words_(other.words_), memory_(other.memory_) {}

  ~burst_maxi() {
    if (owned_ && !owned_->is_idle()) gg_sim::Runtime::fail("a burst is left unfinished");
  }

  void read_request(size_t offset, unsigned length) {
    memory_->request_read(offset - memory_->origin, length);
  }

  T read() { return words_[memory_->place + memory_->next_read()]; }

  void write_request(size_t offset, unsigned length) {
    memory_->request_write(offset - memory_->origin, length);
  }

  void write(const T &value, ap_int<sizeof(T)> byte_mask = -1) {
    int bytes = sizeof(T);
    while (bytes > 0 && !byte_mask.get_bit(bytes - 1)) --bytes;
    const auto *from = reinterpret_cast<const unsigned char *>(&value);
    auto *to = reinterpret_cast<unsigned char *>(words_ + memory_->place + memory_->next_write(bytes));
    for (int byte = 0; byte < bytes; ++byte) {
      if (byte_mask.get_bit(byte)) to[byte] = from[byte];
    }
  }

  void write_response() { memory_->respond(); }

 private:
  // AMD's words are aligned to their size, and their adapter drops the address bits below it.
  static T *aligned(T *words) {
    if (reinterpret_cast<uintptr_t>(words) % sizeof(T) != 0) {
      gg_sim::Runtime::fail("a pointer is not aligned to its words of %zu bytes", sizeof(T));
    }
    return words;
  }

  T *words_;
  std::unique_ptr<gg_sim::Memory> owned_;
  gg_sim::Memory *memory_;
};

}  // namespace hls
