// What the runtime needs of a board. xrt.cpp, uio.cpp and simulated.cpp each provide it, and a
// program links one of them.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "design.h"

namespace gg_host {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The banks have no room. The device stays usable.
struct OutOfMemory : Error {
  using Error::Error;
};

struct Settings {
  // XRT's file with the kernel.
  std::string xclbin = std::string(kName) + ".xclbin";
  // XRT's card, or the /dev/uioNUMBER of the first unit.
  unsigned device = 0;
  // The room in one bank, or 0 if it is not known.
  std::uint64_t bank_bytes = kBankBytes;

  // The defaults, as NAME_XCLBIN, NAME_DEVICE and NAME_BANK_BYTES change them.
  static Settings from_environment();
};

// The value of the variable NAME_`suffix`. Throws Error if it is not a number from 0 to `most`.
double number_from_environment(const char *suffix, double otherwise, double most);

// Whether NAME_VERBOSE asks for a line about each product.
bool is_verbose();

constexpr std::size_t kPageBytes = 4096;

// Memory on the device. Each transfer is with the start of the buffer's pages on the host.
class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual void upload(std::size_t bytes) = 0;
  virtual void download(std::size_t bytes) = 0;
  // Where the kernel sees it. Only a platform that runs programs is asked.
  virtual std::uint64_t address() const { return 0; }
};

// One call of the kernel. The platform sets the addresses in `args`.
struct Call {
  Args args;
  std::array<Buffer *, kPorts> buffers;
  // C starts this many bytes into its buffer.
  std::size_t c_offset = 0;
  // If there are records, the kernel runs those of this table in place of `args`.
  Buffer *table = nullptr;
  std::uint32_t records = 0;
};

// Every function reports a failure by an exception.
class Platform {
 public:
  virtual ~Platform() = default;

  // A buffer that a unit's port reaches. Several buffers may have the same `pages`.
  virtual std::unique_ptr<Buffer> allocate(unsigned unit, unsigned port, char *pages,
                                           std::size_t bytes) = 0;
  // Whether a buffer needs its pages even after its last transfer.
  virtual bool pins_pages() const { return false; }
  // Whether a call may have records.
  virtual bool runs_programs() const { return false; }

  // Has an idle unit run the calls in their order.
  virtual void start(unsigned unit, const std::vector<Call> &calls) = 0;
  // Returns when all of them have ended. Each may take `seconds`.
  virtual void wait(unsigned unit, double seconds) = 0;
};

std::unique_ptr<Platform> open_platform(const Settings &settings);

}  // namespace gg_host
