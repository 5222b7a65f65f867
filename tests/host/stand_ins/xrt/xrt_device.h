// A stand-in for the parts of XRT that the generated example uses.
#pragma once

#include <stdexcept>
#include <string>

namespace xrt {

struct uuid {};

struct xclbin {
  explicit xclbin(const std::string &) {}
};

class device {
 public:
  explicit device(unsigned index) {
    if (index != 0) throw std::runtime_error("no such device");
  }
  uuid register_xclbin(const xclbin &) { return {}; }
};

}  // namespace xrt
