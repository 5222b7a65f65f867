// A stand-in for the little of AMD's hls_stream.h that the kernel uses. Not for synthesis.
#pragma once

#include "runtime.h"

namespace hls {

template <typename T, int Depth = 2>
class stream : public gg_sim::Channel {
  static_assert(sizeof(T) <= 4096 / 8, "Vitis refuses a stream word of more than 4,096 bits");

 public:
  stream() : Channel(sizeof(T), Depth) {}

  bool empty() const { return size() == 0; }

  T read() {
    if (reads == writes) gg_sim::Runtime::current()->wait(*this);
    if (waiting) gg_sim::Runtime::current()->wake(*this);
    if (places) places->read();
    return static_cast<const T *>(ring)[reads++ & mask];
  }

  void write(const T &value) {
    if (size() == room) make_room();
    if (waiting) gg_sim::Runtime::current()->wake(*this);
    if (places) places->write();
    T &slot = static_cast<T *>(ring)[writes++ & mask];
    slot = value;
    if (watcher) watcher(&slot);
  }
};

}  // namespace hls
