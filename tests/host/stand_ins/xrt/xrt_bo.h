// A buffer with separate host and device copies, so that a missing sync gives a wrong answer.
#pragma once

#include <vector>

#include "xrt_device.h"

enum xclBOSyncDirection { XCL_BO_SYNC_BO_TO_DEVICE, XCL_BO_SYNC_BO_FROM_DEVICE };

namespace xrt {

struct bo {
  bo(const device &, std::size_t size, int group)
      : on_host(size, 0x5A), on_device(size, 0x3C), group(group) {}

  template <typename Pointer>
  Pointer map() {
    return reinterpret_cast<Pointer>(on_host.data());
  }

  void sync(xclBOSyncDirection direction) {
    if (direction == XCL_BO_SYNC_BO_TO_DEVICE) {
      on_device = on_host;
    } else {
      on_host = on_device;
    }
  }

  std::vector<char> on_host, on_device;
  int group;
};

}  // namespace xrt
