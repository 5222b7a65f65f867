// Current XRT opens kernels through this. Debian's XRT, which the slow tests use, predates it.
#pragma once

#include "xrt_device.h"

namespace xrt {

struct hw_context {
  enum class access_mode { exclusive, shared };
  hw_context(const device &, const uuid &, access_mode) {}
};

}  // namespace xrt
