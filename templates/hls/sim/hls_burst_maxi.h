// A stand-in for AMD's hls_burst_maxi.h, which also checks the rules of its use. Not for synthesis.
#pragma once

#include <memory>
#include <vector>

#include "ap_int.h"
#include "runtime.h"

namespace gg_sim {

// The requests in one direction, which are served in order.
class Requests {
 public:
  struct Burst {
    size_t next, end;
  };

  void add(size_t offset, size_t length) { bursts_.push_back({offset, offset + length}); }
  size_t open() const { return bursts_.size(); }

  // The offset of the next word.
  size_t serve() {
    const size_t offset = bursts_.front().next++;
    if (bursts_.front().next == bursts_.front().end) bursts_.erase(bursts_.begin());
    return offset;
  }

  bool covers(size_t offset) const {
    for (const Burst &burst : bursts_) {
      if (burst.next <= offset && offset < burst.end) return true;
    }
    return false;
  }

 private:
  std::vector<Burst> bursts_;
};

// One pointer argument. A testbench may name it and set its limits; by default it has none.
struct Memory {
  const char *name = "a memory argument";
  size_t max_burst = SIZE_MAX, max_outstanding = SIZE_MAX;
  // Which words from the pointer on may be accessed, if that is known.
  const std::vector<bool> *allowed = nullptr;

  Requests reads, writes;
  size_t responses_due = 0;

  bool is_idle() const { return reads.open() + writes.open() + responses_due == 0; }

  void request(Requests &requests, size_t offset, size_t length) {
    const bool writing = &requests == &writes;
    const char *kind = writing ? "write" : "read";
    if (length == 0 || length > max_burst) {
      Runtime::fail("%s has a %s request of %zu words, not 1 to %zu", name, kind, length,
                    max_burst);
    }
    if (requests.open() + (writing ? responses_due : 0) >= max_outstanding) {
      Runtime::fail("%s has more than %zu %s requests outstanding, which can deadlock", name,
                    max_outstanding, kind);
    }
    for (size_t i = 0; allowed && i < length; ++i) {
      if (offset + i >= allowed->size() || !(*allowed)[offset + i]) {
        Runtime::fail("%s has a %s out of bounds: its word %zu is no part of this call", name,
                      kind, offset + i);
      }
    }
    requests.add(offset, length);
  }

  size_t next_read() {
    if (reads.open() == 0) Runtime::fail("%s is read with no request open", name);
    return reads.serve();
  }

  size_t next_write() {
    const size_t open = writes.open();
    if (open == 0) Runtime::fail("%s is written with no request open", name);
    const size_t offset = writes.serve();
    if (reads.covers(offset)) {
      Runtime::fail("word %zu of %s is written while a read of it is open", offset, name);
    }
    responses_due += open - writes.open();
    return offset;
  }

  void respond() {
    if (responses_due == 0) Runtime::fail("%s awaits a response to no finished write", name);
    --responses_due;
  }
};

}  // namespace gg_sim

namespace hls {

// Copies share the state of the argument that they were made from, and must not outlive it.
template <typename T>
class burst_maxi {
  static_assert((sizeof(T) & (sizeof(T) - 1)) == 0, "a word's size must be a power of two");

 public:
  burst_maxi(T *words) : words_(words), owned_(new gg_sim::Memory), memory_(owned_.get()) {}
  burst_maxi(T *words, gg_sim::Memory &memory) : words_(words), memory_(&memory) {}
  burst_maxi(const burst_maxi &other) : words_(other.words_), memory_(other.memory_) {}

  ~burst_maxi() {
    if (owned_ && !owned_->is_idle()) gg_sim::Runtime::fail("a burst is left unfinished");
  }

  void read_request(size_t offset, unsigned length) {
    memory_->request(memory_->reads, offset, length);
  }

  T read() { return words_[memory_->next_read()]; }

  void write_request(size_t offset, unsigned length) {
    memory_->request(memory_->writes, offset, length);
  }

  void write(const T &value, ap_int<sizeof(T)> byte_mask = -1) {
    const auto *from = reinterpret_cast<const unsigned char *>(&value);
    auto *to = reinterpret_cast<unsigned char *>(words_ + memory_->next_write());
    for (size_t byte = 0; byte < sizeof(T); ++byte) {
      if (byte_mask.get_bit(int(byte))) to[byte] = from[byte];
    }
  }

  void write_response() { memory_->respond(); }

 private:
  T *words_;
  std::unique_ptr<gg_sim::Memory> owned_;
  gg_sim::Memory *memory_;
};

}  // namespace hls
