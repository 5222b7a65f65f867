// A kernel of int8 operands, int32 results and 16-byte words, which wants every argument set.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstring>
#include <map>

#include "xrt_bo.h"

enum ert_cmd_state { ERT_CMD_STATE_COMPLETED, ERT_CMD_STATE_ERROR };

namespace xrt {

struct kernel {
  kernel(const device &, const uuid &, const std::string &) {}
  int group_id(int) const { return 0; }
};

class run {
 public:
  explicit run(const kernel &) {}

  void set_arg(int index, bo &buffer) { buffers_[index] = &buffer; }

  template <typename Scalar>
  void set_arg(int index, Scalar value) {
    static_assert(sizeof value == 4, "every scalar argument has 32 bits");
    scalars_[index] = value;
  }

  void start() {
    const unsigned n = scalars_.at(3), k = scalars_.at(4), m = scalars_.at(5);
    const unsigned lda = scalars_.at(6), ldb = scalars_.at(7), ldc = scalars_.at(8);
    const unsigned batch = scalars_.at(9), flags = scalars_.at(13);
    if (buffers_.size() != 6 || scalars_.size() != 16) return;
    if (lda % 16 || ldb % 16 || ldc % 4 || batch != 1) return;
    for (unsigned row = 0; row < n; ++row) {
      for (unsigned column = 0; column < m; ++column) {
        std::int32_t sum = 0;
        for (unsigned i = 0; i < k; ++i) {
          sum += element(0, flags & 1 ? i * lda + row : row * lda + i) *
                 element(1, flags & 2 ? column * ldb + i : i * ldb + column);
        }
        std::memcpy(&buffers_.at(2)->on_device.at(4 * (row * ldc + column)), &sum, 4);
      }
    }
    state_ = ERT_CMD_STATE_COMPLETED;
  }

  ert_cmd_state wait(const std::chrono::milliseconds &) const { return state_; }

 private:
  std::int8_t element(int argument, unsigned at) { return buffers_.at(argument)->on_device.at(at); }

  std::map<int, bo *> buffers_;
  std::map<int, std::uint32_t> scalars_;
  ert_cmd_state state_ = ERT_CMD_STATE_ERROR;
};

}  // namespace xrt
