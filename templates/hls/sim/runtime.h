// What the stand-ins share: a queue with no element type, and the policy for when one blocks.
#pragma once

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "clock.h"

// Loops have labels so that they can be found in synthesis reports.
#pragma GCC diagnostic ignored "-Wunused-label"

namespace gg_sim {

// The exit status when the machine is at fault, and not the kernel.
constexpr int kSystemError = 3;

[[noreturn]] inline void out_of_memory() {
  std::fputs("the C++ simulation ran out of memory; try a smaller problem\n", stderr);
  std::_Exit(kSystemError);
}

struct Channel;
struct Link;
struct Process;

// By default, calls run one after another as in Vitis's C simulation, and nothing can wait.
// scheduler.h replaces this to run them side by side.
class Runtime {
 public:
  static Runtime *&current() {
    static Runtime in_call_order;
    static Runtime *runtime = &in_call_order;
    return runtime;
  }

  // Returns when the channel is no longer empty, or no longer full.
  virtual void wait(Channel &) { fail("a stream is read while empty"); }
  virtual void wake(Channel &) {}
  virtual bool is_in_call_order() const { return true; }
  // The channel is going out of scope, so its dataflow region has ended.
  inline virtual void close(Channel &channel);

  [[noreturn]] __attribute__((format(printf, 1, 2))) static void fail(const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    current()->abandon(message);
    std::fprintf(stderr, "FAIL: %s\n", message);
    std::exit(1);
  }

 protected:
  // May take over a failure, by not returning.
  virtual void abandon(const char *) {}
};

// A ring buffer that grows as needed, up to `limit` words.
struct Channel {
  static constexpr size_t kAlignment = 128;  // that of the widest ap_int

  Channel(size_t bytes, size_t declared) : word_bytes(bytes), depth(declared) {}
  Channel(const Channel &) = delete;
  Channel &operator=(const Channel &) = delete;

  __attribute__((noinline)) ~Channel() {
    Runtime::current()->close(*this);
    std::free(ring);
    delete places;
  }

  size_t size() const { return writes - reads; }

  __attribute__((noinline)) void make_room() {
    if (size() == limit) return Runtime::current()->wait(*this);
    const size_t old_slots = room, slots = old_slots ? 2 * old_slots : 2;
    void *larger = nullptr;
    if (posix_memalign(&larger, kAlignment, slots * word_bytes) != 0) out_of_memory();
    // With the ring repeated, every word is in its place under the wider mask.
    for (size_t first = 0; ring && first < slots; first += old_slots) {
      std::memcpy(static_cast<char *>(larger) + first * word_bytes, ring, old_slots * word_bytes);
    }
    std::free(ring);
    ring = larger;
    mask = slots - 1;
    room = slots < limit ? slots : limit;
  }

  void *ring = nullptr;
  size_t reads = 0, writes = 0, mask = 0;
  size_t room = 0;  // words that fit before `make_room` is needed
  Process *waiting = nullptr;
  void (*watcher)(const void *word) = nullptr;  // sees every word that is written
  Places *places = nullptr;                     // only at the declared depth
  size_t limit = SIZE_MAX;
  Link *link = nullptr;
  const size_t word_bytes, depth;
};

inline void Runtime::close(Channel &channel) {
  if (channel.size() != 0) fail("a stream is left with %zu unread words", channel.size());
}

}  // namespace gg_sim
