// A buffer with separate host and device copies, so that a missing sync gives a wrong answer.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "xrt_device.h"

enum xclBOSyncDirection { XCL_BO_SYNC_BO_TO_DEVICE, XCL_BO_SYNC_BO_FROM_DEVICE };

namespace xrt {

struct bo {
  bo(const device &, void *pages, std::size_t size, int group)
      : on_host(static_cast<char *>(pages)), on_device(new std::vector<char>(size, 0x3C)), group(group) {
    if (reinterpret_cast<std::uintptr_t>(pages) % 4096) throw std::runtime_error("not on a page");
  }
  bo(const device &, std::size_t, int) { throw std::logic_error("a card needs no second copy"); }
  bo(const bo &, std::size_t, std::size_t) { throw std::logic_error("the example has whole buffers"); }

  template <typename Pointer>
  Pointer map() {
    return on_host;
  }

  std::uint64_t address() const { return reinterpret_cast<std::uintptr_t>(on_device->data()); }
  std::size_t size() const { return on_device->size(); }

  void sync(xclBOSyncDirection direction, std::size_t size, std::size_t offset) {
    char *host = on_host + offset, *card = on_device->data() + offset;
    const bool up = direction == XCL_BO_SYNC_BO_TO_DEVICE;
    std::memcpy(up ? card : host, up ? host : card, size);
  }

  char *on_host;
  std::shared_ptr<std::vector<char>> on_device;
  int group;
};

}  // namespace xrt
