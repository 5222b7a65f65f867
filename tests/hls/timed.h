// Gives each process a clock, as if Vitis had met II=1 in every loop. A word takes kHop cycles
// through a stream, and memory answers after kLatency.
#pragma once

#include <algorithm>
#include <deque>
#include <map>

#include "hls_burst_maxi.h"
#include "hls_stream.h"

namespace timed {

constexpr uint64_t kHop = 2, kLatency = 64;

// The clock of the running process.
inline uint64_t &now() {
  static uint64_t cycle;
  return cycle;
}

inline void not_before(std::deque<uint64_t> &cycles, uint64_t own) {
  now() = std::max(own, cycles.front());
  cycles.pop_front();
}

template <typename T, int Depth>
struct stream : hls::stream<T, Depth> {
  struct Times {
    std::deque<uint64_t> filled, freed = std::deque<uint64_t>(Depth, 0);
  };

  // The scheduler needs every stream to be of one size, so the times are kept outside.
  Times &times() {
    static std::map<const void *, Times> all;
    return all[this];
  }

  stream() { times() = Times(); }

  T read() {
    const uint64_t own = now();  // other processes run during a wait
    const T value = hls::stream<T, Depth>::read();
    not_before(times().filled, own);
    times().freed.push_back(now() + 1);
    return value;
  }

  void write(const T &value) {
    const uint64_t own = now();
    hls::stream<T, Depth>::write(value);
    not_before(times().freed, own);
    times().filled.push_back(now() + kHop);
  }
};

template <typename T>
struct burst_maxi : hls::burst_maxi<T> {
  using Base = hls::burst_maxi<T>;
  burst_maxi(const Base &port) : Base(port) {}

  void read_request(size_t offset, unsigned length) {
    Base::read_request(offset, length);
    answers.insert(answers.end(), length, now() + kLatency);
  }

  T read() {
    not_before(answers, now());
    return Base::read();
  }

  void write_request(size_t offset, unsigned length) {
    Base::write_request(offset, length);
    unwritten = length;
  }

  void write(const T &value, ap_int<sizeof(T)> mask) {
    Base::write(value, mask);
    if (--unwritten == 0) answers.push_back(now() + kLatency);
  }

  void write_response() {
    Base::write_response();
    // Vitis schedules the response kLatency stages after the write, so only a later one stalls.
    const uint64_t arrival = answers.front();
    answers.pop_front();
    now() = std::max(now(), arrival - kLatency);
    if (answers.empty()) std::printf("cycles %llu\n", static_cast<unsigned long long>(arrival));
  }

  std::deque<uint64_t> answers;
  unsigned unwritten = 0;
};

}  // namespace timed
