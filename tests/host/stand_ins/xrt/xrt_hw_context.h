// Current XRT opens kernels through this. Debian's XRT, which the slow tests use, predates it.
#pragma once

#include "xrt_device.h"

namespace xrt {

struct hw_context {
  hw_context(const device &, const uuid &) {}
};

}  // namespace xrt
