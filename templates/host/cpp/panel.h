// A part of a matrix in the kernel's layout: pages on the host, and a copy in each pool of banks
// whose units need it. It is packed once, however many units read it.
#pragma once

#include <cstdlib>
#include <functional>

#include "copy.h"
#include "platform.h"

namespace gg_host {

class Panel {
 public:
  // Makes room for `bytes` that a unit's port reaches. Growing loses the contents and the room of
  // every other unit, so the largest size must come first.
  void reserve(Platform &platform, unsigned unit, unsigned port, std::size_t bytes) {
    if (bytes > capacity_ || capacity_ == 0) {
      release();
      const std::size_t size = (bytes / kPageBytes + (bytes % kPageBytes || !bytes)) * kPageBytes;
      pages_.reset(static_cast<char *>(std::aligned_alloc(kPageBytes, size)));
      if (!pages_) throw OutOfMemory("the host has no room for " + std::to_string(size) + " more bytes");
      capacity_ = size;
    }
    auto &buffer = copies_[kPoolOf[unit][port]].buffer;
    if (!buffer) buffer = platform.allocate(unit, port, pages_.get(), capacity_);
  }

  void release() {
    for (Copy &copy : copies_) copy = {};
    pages_.reset();
    capacity_ = 0;
  }

  // The pages, for the caller to fill with new contents of this size.
  char *rewrite(std::size_t bytes) {
    for (Copy &copy : copies_) copy.stale_bytes = bytes;
    return pages_.get();
  }

  // The buffer that a unit's port reaches, brought up to date.
  Buffer *on_device(unsigned unit, unsigned port) {
    Copy &copy = copies_[kPoolOf[unit][port]];
    if (copy.stale_bytes) copy.buffer->upload(copy.stale_bytes);
    copy.stale_bytes = 0;
    return copy.buffer.get();
  }

  // What a unit has written.
  const char *fetch(unsigned unit, std::size_t bytes) {
    copies_[kPoolOf[unit][kCPort]].buffer->download(bytes);
    return pages_.get();
  }

  // Frees the host's copy of a panel that will never be transferred again.
  void drop_pages() { pages_.reset(); }

 private:
  struct Free {
    void operator()(char *pages) const { std::free(pages); }
  };
  struct Copy {
    std::unique_ptr<Buffer> buffer;
    std::size_t stale_bytes = 0;
  };

  std::unique_ptr<char, Free> pages_;  // outlives the buffers, which may pin it
  std::size_t capacity_ = 0;
  Copy copies_[kPools];
};

// A part of B, which has a panel for each of its ports.
class BPanel {
 public:
  void reserve(Platform &platform, unsigned unit, std::size_t bytes) {
    for (unsigned part = 0; part < kBPorts; ++part) {
      parts[part].reserve(platform, unit, b_port(part), bytes / kBPorts);
    }
  }

  // `write` packs all of the call's B.
  void fill(const Args &args, const std::function<void(char *)> &write) {
    const std::size_t bytes = b_bytes(&args) / kBPorts;
    if (kBPorts == 1) return write(parts[0].rewrite(bytes));
    // The C driver packs the parts end to end, but each must start on a page.
    std::vector<char> whole(kBPorts * bytes);
    write(whole.data());
    for (unsigned part = 0; part < kBPorts && bytes; ++part) {
      std::memcpy(parts[part].rewrite(bytes), &whole[part * bytes], bytes);
    }
  }

  // Brings the unit's buffers up to date, and gives them to a call.
  void attach(unsigned unit, Call &call) {
    for (unsigned part = 0; part < kBPorts; ++part) {
      call.buffers[b_port(part)] = parts[part].on_device(unit, b_port(part));
    }
  }

  Panel parts[kBPorts];
};

}  // namespace gg_host
