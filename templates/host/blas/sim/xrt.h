// A stand-in for the little of XRT that blas.cpp uses, which runs the C++ kernel in place of a card.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <new>
#include <string>

// This stands in for an XRT that opens kernels through a context, as current releases do.
#define HAS_HW_CONTEXT

enum xclBOSyncDirection { XCL_BO_SYNC_BO_TO_DEVICE, XCL_BO_SYNC_BO_FROM_DEVICE };
enum ert_cmd_state { ERT_CMD_STATE_COMPLETED };

// A call's arguments by their position. kernel.cpp hands them to the kernel.
struct SimulatedCall {
  std::map<int, void *> pointers;
  std::map<int, std::uint32_t> scalars;

  void run() const;
};

namespace xrt {

struct uuid {};

struct xclbin {
  explicit xclbin(const std::string &) {}
};

struct device {
  explicit device(unsigned) {}
  uuid register_xclbin(const xclbin &) { return {}; }
};

struct hw_context {
  hw_context(const device &, const uuid &) {}
};

struct kernel {
  kernel(const hw_context &, const std::string &) {}
  int group_id(int) const { return 0; }
};

// As on a card, the host and the device each have a copy, which only `sync` brings together.
class bo {
 public:
  bo() = default;
  bo(const device &, std::size_t size, int) : on_host_(pages(size)), on_device_(pages(size)) {}

  template <typename Pointer>
  Pointer map() {
    return static_cast<Pointer>(on_host_.get());
  }

  void sync(xclBOSyncDirection direction, std::size_t size, std::size_t offset) {
    char *host = on_host_.get() + offset, *card = on_device_.get() + offset;
    const bool up = direction == XCL_BO_SYNC_BO_TO_DEVICE;
    std::memcpy(up ? card : host, up ? host : card, size);
  }

  void *on_device() const { return on_device_.get(); }

 private:
  // Every bit is set, so that a value which was never written is a NaN.
  static std::shared_ptr<char> pages(std::size_t size) {
    void *data = nullptr;
    if (posix_memalign(&data, 4096, size) != 0) throw std::bad_alloc();
    return {static_cast<char *>(std::memset(data, 0xFF, size)), std::free};
  }

  std::shared_ptr<char> on_host_, on_device_;
};

class run {
 public:
  explicit run(const kernel &) {}
  void set_arg(int index, const bo &buffer) { call_.pointers[index] = buffer.on_device(); }
  void set_arg(int index, std::uint32_t value) { call_.scalars[index] = value; }
  void start() { call_.run(); }
  ert_cmd_state wait() const { return ERT_CMD_STATE_COMPLETED; }

 private:
  SimulatedCall call_;
};

}  // namespace xrt
