// A stand-in for the parts of XRT that the generated example uses.
#pragma once

#include <stdexcept>
#include <string>

namespace xrt {

struct uuid {};

class device {
 public:
  explicit device(unsigned index) {
    if (index != 0) throw std::runtime_error("no such device");
  }
  uuid load_xclbin(const std::string &) { return {}; }
};

}  // namespace xrt
