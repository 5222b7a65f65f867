// The device, and products whose operands are both on the host.
#include "device.h"

#include <algorithm>

namespace gg_host {
namespace {

// The room that a bank is first taken to have, where the design does not say.
constexpr double kUsualBankBytes = 4.0 * (1 << 30);

class PlainProduct : public Product {
 public:
  PlainProduct(const AMatrix &a, const BMatrix &b, CValue *c, std::size_t pitch)
      : a_(a), b_(b), c_(c), pitch_(pitch) {
    a_transposed = a.column_step != 1;
    b_transposed = b.column_step != 1;
  }

  AMatrix a(Range rows, Range terms) override {
    AMatrix panel = from_row(a_, rows.first, k);
    panel.values += terms.first * panel.column_step;
    return panel;
  }

  BMatrix b(Range terms, Range columns) override {
    BMatrix panel = from_column(b_, columns.first, k);
    panel.values += terms.first * panel.row_step;
    return panel;
  }

  void store(const Block &block, const CValue *sums, std::size_t pitch) override {
    copy_block(block, sums, pitch, c_, pitch_);
  }

 private:
  AMatrix a_;
  BMatrix b_;
  CValue *c_;
  std::size_t pitch_;
};

Args args_of(const Task &task, std::uint32_t layout) {
  Args args = gg_host::args_of(task.block.rows.size, task.terms.size, task.block.columns.size, layout);
  if (task.terms.first > 0) add_to_c(args);
  return args;
}

const char *variable(const char *suffix) {
  const char *text = std::getenv((std::string(kVariablePrefix) + suffix).c_str());
  return text && *text ? text : nullptr;
}

}  // namespace

double number_from_environment(const char *suffix, double otherwise, double most) {
  const char *text = variable(suffix);
  if (!text) return otherwise;
  char *end;
  const double value = std::strtod(text, &end);
  if (*end || !(0 <= value && value <= most) || value != double(std::uint64_t(value))) {
    throw Error(std::string(kVariablePrefix) + suffix + " is '" + text +
                "', but it must be a whole number from 0 to " + std::to_string(std::uint64_t(most)));
  }
  return value;
}

bool is_verbose() {
  const char *text = variable("VERBOSE");
  return text && std::strcmp(text, "0") != 0;
}

Settings Settings::from_environment() {
  Settings settings;
  if (const char *path = variable("XCLBIN")) settings.xclbin = path;
  settings.device = unsigned(number_from_environment("DEVICE", settings.device, 9999));
  settings.bank_bytes = std::uint64_t(number_from_environment("BANK_BYTES", settings.bank_bytes, 1e15));
  return settings;
}

Device::Device(const Settings &settings)
    : bank_bytes_(settings.bank_bytes ? settings.bank_bytes : kUsualBankBytes),
      platform_(open_platform(settings)) {}

// A fork would share the units and buffers with its parent, and may have inherited a held lock.
std::unique_lock<std::recursive_mutex> Device::take_turn() {
  if (getpid() != process_) throw Error("this process is a fork of the one that opened the device");
  return std::unique_lock(turn_);
}

void Device::require_usable(std::size_t k) const {
  if (!failure_.empty()) throw Error("the device has failed before: " + failure_);
  if (k > kMostTerms) {
    throw Error("k is " + std::to_string(k) + ", but the kernel's sums hold " + std::to_string(kMostTerms) +
                " terms; give the spec a wider acc_dtype, or allow_wrap: true");
  }
}

void Device::release_workspace() {
  for (unsigned slot = 0; slot < kSlots; ++slot) {
    a_[slot].release();
    c_[slot].release();
    for (Panel &part : b_[slot].parts) part.release();
  }
  inputs_.clear();
  for (Program &program : programs_) program.release();
}

void Device::start(const Calls &calls) {
  for (unsigned unit = 0; unit < kUnits; ++unit) {
    if (!calls[unit].empty()) platform_->start(unit, programs_[unit].launches(*platform_, unit, calls[unit]));
  }
}

void Device::wait(const Calls &calls) {
  // While a platform waits for one unit, it may also wait for the others.
  double expected = 0;
  for (const std::vector<Call> &of_unit : calls) {
    double seconds = 0;
    for (const Call &call : of_unit) seconds += call_seconds(call.args.n, call.args.k, call.args.m);
    expected = std::max(expected, seconds);
  }
  for (unsigned unit = 0; unit < kUnits; ++unit) {
    if (calls[unit].empty()) continue;
    // A slow memory or a lowered clock must not look like a hang.
    platform_->wait(unit, 60 + 10 * expected);
    programs_[unit].check_report(unit);
  }
}

// A panel that grows loses its buffers, so the sizes are gathered before anything is allocated.
void Device::reserve(const std::vector<Wave> &waves, std::uint32_t layout) {
  std::size_t a[kSlots] = {}, b[kSlots] = {}, c[kSlots] = {};
  for (const Wave &wave : waves) {
    for (const Task &task : wave) {
      const Args args = args_of(task, layout);
      a[task.a_slot] = std::max(a[task.a_slot], a_bytes(&args));
      b[task.b_slot] = std::max(b[task.b_slot], b_bytes(&args));
      c[task.c_slot] = std::max(c[task.c_slot], c_bytes(&args));
    }
  }
  for (const Wave &wave : waves) {
    for (const Task &task : wave) {
      a_[task.a_slot].reserve(*platform_, task.unit, kAPort, a[task.a_slot]);
      b_[task.b_slot].reserve(*platform_, task.unit, b[task.b_slot]);
      c_[task.c_slot].reserve(*platform_, task.unit, kCPort, c[task.c_slot]);
    }
  }
}

// Weights, other programs or the last product's workspace may take a part of the banks. So the
// workspace is freed, and then the panels shrink, until they fit or `schedule` gives up.
std::vector<Wave> Device::reserve_waves(const Product &product, std::uint32_t layout) {
  double room = bank_bytes_;
  for (bool is_first_try = true;; is_first_try = false) {
    std::vector<Wave> waves = schedule(product.n, product.k, product.m, layout, room);
    try {
      reserve(waves, layout);
      return waves;
    } catch (const OutOfMemory &) {
      release_workspace();
      if (!is_first_try) room /= 2;
    }
  }
}

Device::Calls Device::prepare(Product &product, const Wave &wave, std::uint32_t layout) {
  Calls calls;
  for (const Task &task : wave) {
    Call &call = calls[task.unit].emplace_back();
    call.args = args_of(task, layout);
    if (task.packs_a) {
      pack(call.args, product.a(task.block.rows, task.terms), a_[task.a_slot].rewrite(a_bytes(&call.args)));
    }
    if (task.packs_b) {
      const BMatrix b = product.b(task.terms, task.block.columns);
      b_[task.b_slot].fill(call.args, [&](char *panel) { pack(call.args, b, panel); });
    }
    call.buffers[kAPort] = a_[task.a_slot].on_device(task.unit, kAPort);
    b_[task.b_slot].attach(task.unit, call);
    call.buffers[kCPort] = c_[task.c_slot].on_device(task.unit, kCPort);
  }
  return calls;
}

void Device::multiply(Product &product) {
  std::unique_lock<std::recursive_mutex> turn;
  const std::uint32_t layout = nearest_layout(product.a_transposed, product.b_transposed);
  std::vector<Wave> waves;
  try {
    turn = take_turn();
    require_usable(product.k);
    waves = reserve_waves(product, layout);
  } catch (const std::exception &error) {
    throw Unfinished(error.what(), {{{0, product.n}, {0, product.m}}});
  }
  if (waves.empty()) return;

  try {
    Calls running = prepare(product, waves[0], layout);
    start(running);
    for (std::size_t index = 0; index < waves.size(); ++index) {
      const Calls next = index + 1 < waves.size() ? prepare(product, waves[index + 1], layout) : Calls();
      wait(running);
      start(next);
      for (Task &task : waves[index]) {
        if (!task.finishes) continue;
        const Args &args = running[task.unit][0].args;
        const char *sums = c_[task.c_slot].fetch(task.unit, c_bytes(&args));
        product.store(task.block, reinterpret_cast<const CValue *>(sums), args.ldc);
        task.finishes = false;
      }
      running = next;
    }
  } catch (const std::exception &error) {
    failure_ = error.what();
    std::vector<Block> blocks;
    for (const Wave &wave : waves) {
      for (const Task &task : wave) {
        if (task.finishes) blocks.push_back(task.block);
      }
    }
    throw Unfinished(error.what(), std::move(blocks));
  }
}

void Device::multiply(std::size_t n, std::size_t k, std::size_t m, const AMatrix &a, const BMatrix &b,
                      CValue *c, std::size_t pitch) {
  const Footprint result = footprint(c, n, m, pitch, 1);
  require_apart(result, "A", footprint(a.values, n, k, a.row_step, a.column_step));
  require_apart(result, "B", footprint(b.values, k, m, b.row_step, b.column_step));
  PlainProduct product(a, b, c, pitch);
  product.n = n;
  product.k = k;
  product.m = m;
  multiply(product);
}

}  // namespace gg_host
