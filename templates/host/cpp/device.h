// The C++ runtime: products of any size, on all the units of a card, a Zynq or the simulated kernel.
//
//   gg_host::Device device;
//   device.multiply(n, k, m, a, b, c, m);               // C = A * B, all on the host
//
//   const auto weights = device.upload(b, k, m);        // packed once, and kept on the device
//   device.multiply(n, a, {{weights.get(), c, m}});     // any number of products of one A
//
// A and B are the C driver's matrices, in any of the kernel's formats. No epilogue step is applied.
// Calls from several threads take turns. Every failure is a std::exception with its cause. After a
// unit or a transfer has failed, the device refuses all further work. It also refuses a forked
// process, and a C that overlaps A or B.
#pragma once

#include <unistd.h>

#include <map>
#include <mutex>

#include "panel.h"
#include "program.h"
#include "schedule.h"

namespace gg_host {

// A product whose operands are asked for panel by panel, and whose result comes block by block.
// Blocks and terms start at even numbers.
class Product {
 public:
  virtual ~Product() = default;

  // Each is valid until the next call of the same function.
  virtual AMatrix a(Range rows, Range terms) = 0;
  virtual BMatrix b(Range terms, Range columns) = 0;
  // Takes a block's finished sums, whose rows are `pitch` elements apart.
  virtual void store(const Block &block, const CValue *sums, std::size_t pitch) = 0;

  std::size_t n = 0, k = 0, m = 0;
  // Whether `a` and `b` give matrices that lie column by column.
  bool a_transposed = false, b_transposed = false;
};

// A product has failed. These blocks were never stored, and all others are complete.
struct Unfinished : Error {
  Unfinished(const char *cause, std::vector<Block> blocks) : Error(cause), blocks(std::move(blocks)) {}

  std::vector<Block> blocks;
};

class Device;

// A matrix B that stays on the device, with a share of its columns at each unit. It must be
// destroyed before its device.
class Weights {
 public:
  ~Weights();

  const std::size_t k, m;

 private:
  friend class Device;
  Weights(Device &device, std::size_t k, std::size_t m) : k(k), m(m), device_(device) {}
  Range columns(unsigned unit) const;

  Device &device_;
  mutable BPanel shares_[kUnits];
};

// Where the product of some A with `weights` goes. `pitch` counts the elements from row to row.
struct Output {
  const Weights *weights;
  CValue *c;
  std::size_t pitch;
  std::size_t input = 0;  // which A, if there are several
};

// Packs the operand of a call with these arguments: A from row `first` on, or B from that column on.
using Packer = std::function<void(const Args &args, std::size_t first, char *panel)>;

class Device {
 public:
  explicit Device(const Settings &settings = Settings::from_environment());

  // Shares the product among the units, in panels that fit the banks, and transfers while they
  // compute. Throws Unfinished.
  void multiply(Product &product);
  void multiply(std::size_t n, std::size_t k, std::size_t m, const AMatrix &a, const BMatrix &b,
                CValue *c, std::size_t pitch);

  // Throws OutOfMemory if the banks cannot hold B beside a few rows of A and C.
  std::unique_ptr<Weights> upload(const BMatrix &b, std::size_t k, std::size_t m);
  std::unique_ptr<Weights> upload(const Packer &pack_b, std::size_t k, std::size_t m);

  // Multiplies the n rows of A by several weights of the same k. A is uploaded once, and the
  // products are launched together: as one program where the kernel has `programs`, but for UIO.
  // After an exception, no output may be used.
  void multiply(std::size_t n, const AMatrix &a, const std::vector<Output> &outputs);
  // Here there may be several A, as GGUF's types need, and each output names its own.
  void multiply(std::size_t n, const std::vector<Packer> &pack_a, const std::vector<Output> &outputs);

 private:
  friend class Weights;
  using Calls = std::array<std::vector<Call>, kUnits>;

  std::unique_lock<std::recursive_mutex> take_turn();
  void require_usable(std::size_t k) const;
  void release_workspace();
  void start(const Calls &calls);
  void wait(const Calls &calls);

  std::vector<Wave> reserve_waves(const Product &product, std::uint32_t layout);
  void reserve(const std::vector<Wave> &waves, std::uint32_t layout);
  Calls prepare(Product &product, const Wave &wave, std::uint32_t layout);

  void reserve_rows(std::size_t rows, const std::vector<Output> &outputs);
  void multiply_rows(Range rows, const std::vector<Packer> &pack_a, const std::vector<Output> &outputs);

  const pid_t process_ = getpid();
  std::recursive_mutex turn_;
  const double bank_bytes_;
  std::string failure_;
  std::size_t longest_k_ = 0, widest_m_ = 0;  // of all weights so far
  const std::unique_ptr<Platform> platform_;
  // The workspace, which is kept from product to product.
  Panel a_[kSlots], c_[kSlots];
  BPanel b_[kSlots];
  std::map<std::size_t, Panel> inputs_;  // each A of weights
  Program programs_[kUnits];
};

}  // namespace gg_host
