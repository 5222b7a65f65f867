// A board under XRT. This has run on XRT in noop mode and on a stand-in, but never on a card.
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>
#if __has_include(<xrt/xrt_hw_context.h>)
#include <xrt/xrt_hw_context.h>
#define HAS_HW_CONTEXT
#endif
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <optional>

#include "platform.h"

namespace gg_host {
namespace {

// Linux has had these since 4.14, but an older C library lacks their names.
#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#define MADV_KEEPONFORK 19
#endif

// A card's DMA engine reads the pages themselves. A Zynq needs contiguous memory, so there the
// pages are copied.
struct XrtBuffer : Buffer {
  XrtBuffer(const xrt::device &device, int group, char *pages, std::size_t bytes)
      : pages(pages), bo(kIsCard ? xrt::bo(device, pages, bytes, group) : xrt::bo(device, bytes, group)) {
    advise(MADV_WIPEONFORK);
  }
  ~XrtBuffer() override { advise(MADV_KEEPONFORK); }

  // A fork must not share pinned pages. The parent's next write would move it to a copy of them,
  // while the card went on with the old ones.
  void advise(int advice) {
    if (kIsCard) madvise(pages, bo.size() - bo.size() % getpagesize(), advice);
  }

  void upload(std::size_t bytes) override {
    if (!kIsCard) std::memcpy(bo.map<char *>(), pages, bytes);
    bo.sync(XCL_BO_SYNC_BO_TO_DEVICE, bytes, 0);
  }

  void download(std::size_t bytes) override {
    bo.sync(XCL_BO_SYNC_BO_FROM_DEVICE, bytes, 0);
    if (!kIsCard) std::memcpy(pages, bo.map<char *>(), bytes);
  }

  std::uint64_t address() const override { return bo.address(); }

  char *pages;
  xrt::bo bo;
};

// link.cfg numbers the units from 1.
std::string name_of(unsigned unit) {
  const std::string name = kName;
  return name + ":{" + name + "_" + std::to_string(unit + 1) + "}";
}

// 0 where XRT refuses: the HLS kernel's registers end before the status, and noop mode has none.
// XRT would have xrt::ip used instead, but that wants the unit to itself and runs no calls.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
std::uint32_t read_register(void *kernel, std::uint32_t offset) {
  try {
    return static_cast<xrt::kernel *>(kernel)->read_register(offset);
  } catch (const std::exception &) {
    return 0;
  }
}
#pragma GCC diagnostic pop

class Xrt : public Platform {
 public:
  // Only a program that has the units to itself may read their status.
  explicit Xrt(const Settings &settings) : device_(settings.device) {
#ifdef HAS_HW_CONTEXT
    const xrt::uuid uuid = device_.register_xclbin(xrt::xclbin(settings.xclbin));
    const xrt::hw_context context(device_, uuid, xrt::hw_context::access_mode::exclusive);
    for (unsigned unit = 0; unit < kUnits; ++unit) kernels_.emplace_back(context, name_of(unit));
#else
    const xrt::uuid uuid = device_.load_xclbin(settings.xclbin);
    for (unsigned unit = 0; unit < kUnits; ++unit) {
      kernels_.emplace_back(device_, uuid, name_of(unit), xrt::kernel::cu_access_mode::exclusive);
    }
#endif
  }

  std::unique_ptr<Buffer> allocate(unsigned unit, unsigned port, char *pages, std::size_t bytes) override {
    const int *pointer = std::find(kPortOfArgument, kPortOfArgument + kArguments, int(port));
    const int group = kernels_[unit].group_id(pointer - kPortOfArgument);
    try {
      return std::make_unique<XrtBuffer>(device_, group, pages, bytes);
    } catch (const std::exception &error) {
      throw OutOfMemory("XRT has no buffer of " + std::to_string(bytes) + " bytes: " + error.what());
    }
  }

  bool pins_pages() const override { return kIsCard; }
  bool runs_programs() const override { return true; }

  void start(unsigned unit, const std::vector<Call> &calls) override {
    for (const Call &call : calls) {
      Launch &launch = launches_[unit].emplace_back(Launch{xrt::run(kernels_[unit]), bo_of(call, kCPort)});
      if (call.c_offset) launch.c = xrt::bo(launch.c, launch.c.size() - call.c_offset, call.c_offset);
      const auto scalars = scalars_of(call.args, call.records);
      for (unsigned index = 0; index < kArguments; ++index) {
        // XRT wants a buffer even for a pointer that the call does not follow.
        const int port = kPortOfArgument[index];
        if (port == kScalar) {
          launch.run.set_arg(index, scalars[index]);
        } else if (index == kTableArgument && call.table) {
          launch.run.set_arg(index, static_cast<XrtBuffer *>(call.table)->bo);
        } else {
          launch.run.set_arg(index, port == kCPort ? launch.c : bo_of(call, port));
        }
      }
    }
    advance(unit);
  }

  // The units advance together, so that none stands idle while another works through its calls.
  void wait(unsigned unit, double seconds) override {
    // An emulation takes minutes for what a card does at once. To XRT, 0 ms means for ever.
    const std::chrono::milliseconds limit(std::getenv("XCL_EMULATION_MODE") ? 0 : long(1000 * seconds));
    while (!launches_[unit].empty()) {
      for (unsigned each = 0; each < kUnits; ++each) {
        if (!launches_[each].empty()) finish_first(each, limit);
      }
    }
  }

 private:
  struct Launch {
    xrt::run run;
    xrt::bo c;  // a part of a buffer must live as long as its run
    bool is_started = false;
  };

  // Calls that XRT queues cost far less than waiting for each. But a start clears the status, so
  // they are queued only once the kernel is known to have none.
  void advance(unsigned unit) {
    for (Launch &launch : launches_[unit]) {
      if (!launch.is_started) launch.run.start();
      launch.is_started = true;
      if (has_status_.value_or(true)) return;
    }
  }

  void finish_first(unsigned unit, std::chrono::milliseconds limit) {
    if (launches_[unit].front().run.wait(limit) != ERT_CMD_STATE_COMPLETED) {
      throw Error(name_of(unit) + " failed, or did not finish in time");
    }
    launches_[unit].pop_front();
    const Registers registers = {read_register, nullptr, &kernels_[unit]};
    if (!has_status_) has_status_ = has_status(registers);
    if (const char *fault = last_fault(registers)) throw Error(name_of(unit) + ": " + fault);
    advance(unit);
  }

  static xrt::bo &bo_of(const Call &call, unsigned port) {
    return static_cast<XrtBuffer *>(call.buffers[port])->bo;
  }

  xrt::device device_;
  std::vector<xrt::kernel> kernels_;
  std::deque<Launch> launches_[kUnits];
  std::optional<bool> has_status_;  // known after the first call
};

}  // namespace

std::unique_ptr<Platform> open_platform(const Settings &settings) {
  return std::make_unique<Xrt>(settings);
}

}  // namespace gg_host
