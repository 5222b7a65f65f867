// Products with weights that stay on the device.
#include <algorithm>

#include "device.h"

namespace gg_host {
namespace {

// An upload leaves room for this many rows of A and C, so that weights can always be used.
constexpr std::size_t kReservedRows = 16;

// All weights have one layout, so that their products can share a packed A. Models keep the
// weights of each column together.
Args weights_args(std::size_t n, std::size_t k, std::size_t m) {
  return args_of(n, k, m, nearest_layout(false, true));
}

// The k of each A, or 0 if no output names it.
std::vector<std::size_t> lengths_of(const std::vector<Output> &outputs) {
  std::vector<std::size_t> lengths;
  for (const Output &output : outputs) {
    if (output.input >= lengths.size()) lengths.resize(output.input + 1);
    lengths[output.input] = output.weights->k;
  }
  return lengths;
}

}  // namespace

Weights::~Weights() {
  const std::lock_guard<std::recursive_mutex> lock(device_.turn_);
  for (BPanel &share : shares_) {
    for (Panel &part : share.parts) part.release();
  }
}

Range Weights::columns(unsigned unit) const {
  const std::size_t each = columns_per_unit(m), first = std::min(unit * each, m);
  return {first, std::min(each, m - first)};
}

std::unique_ptr<Weights> Device::upload(const BMatrix &b, std::size_t k, std::size_t m) {
  return upload([&](const Args &args, std::size_t first, char *panel) { pack(args, from_column(b, first, k), panel); },
                k, m);
}

std::unique_ptr<Weights> Device::upload(const Packer &pack_b, std::size_t k, std::size_t m) {
  const auto turn = take_turn();
  require_usable(k);
  std::unique_ptr<Weights> weights(new Weights(*this, k, m));
  const Weights largest(*this, std::max(longest_k_, k), std::max(widest_m_, m));
  const auto reserve_shares = [&] {
    reserve_rows(kReservedRows, {{&largest, nullptr, 0}});
    for (unsigned unit = 0; unit < kUnits && weights->columns(unit).size; ++unit) {
      const Args args = weights_args(1, k, weights->columns(unit).size);
      weights->shares_[unit].reserve(*platform_, unit, b_bytes(&args));
    }
  };
  try {
    reserve_shares();
  } catch (const OutOfMemory &) {
    // The workspace of an earlier product may be in the way.
    release_workspace();
    reserve_shares();
  }
  for (unsigned unit = 0; unit < kUnits && weights->columns(unit).size; ++unit) {
    const Range columns = weights->columns(unit);
    BPanel &share = weights->shares_[unit];
    const Args args = weights_args(1, k, columns.size);
    share.fill(args, [&](char *panel) { pack_b(args, columns.first, panel); });
    try {
      for (unsigned part = 0; part < kBPorts; ++part) {
        share.parts[part].on_device(unit, b_port(part));
        if (!platform_->pins_pages()) share.parts[part].drop_pages();
      }
    } catch (const std::exception &error) {
      failure_ = error.what();
      throw;
    }
  }
  longest_k_ = largest.k;
  widest_m_ = largest.m;
  return weights;
}

// A unit's results lie end to end in its first slot, so that one transfer fetches them all.
void Device::reserve_rows(std::size_t rows, const std::vector<Output> &outputs) {
  const std::vector<std::size_t> lengths = lengths_of(outputs);
  for (unsigned unit = 0; unit < kUnits; ++unit) {
    std::size_t bytes = 0;
    for (const Output &output : outputs) {
      const Args args = weights_args(rows, output.weights->k, output.weights->columns(unit).size);
      bytes += c_bytes(&args);
    }
    for (std::size_t input = 0; input < lengths.size(); ++input) {
      const Args args = weights_args(rows, lengths[input], 1);
      inputs_[input].reserve(*platform_, unit, kAPort, a_bytes(&args));
    }
    c_[2 * unit].reserve(*platform_, unit, kCPort, bytes);
  }
}

void Device::multiply_rows(Range rows, const std::vector<Packer> &pack_a, const std::vector<Output> &outputs) {
  const std::vector<std::size_t> lengths = lengths_of(outputs);
  for (std::size_t input = 0; input < lengths.size(); ++input) {
    const Args args = weights_args(rows.size, lengths[input], 1);
    pack_a[input](args, rows.first, inputs_[input].rewrite(a_bytes(&args)));
  }

  Calls calls;
  std::size_t result_bytes[kUnits] = {};
  for (unsigned unit = 0; unit < kUnits; ++unit) {
    for (const Output &output : outputs) {
      if (output.weights->columns(unit).size == 0) continue;
      Call &call = calls[unit].emplace_back();
      call.args = weights_args(rows.size, output.weights->k, output.weights->columns(unit).size);
      call.buffers[kAPort] = inputs_[output.input].on_device(unit, kAPort);
      output.weights->shares_[unit].attach(unit, call);
      call.buffers[kCPort] = c_[2 * unit].on_device(unit, kCPort);
      call.c_offset = result_bytes[unit];
      result_bytes[unit] += c_bytes(&call.args);
    }
  }
  start(calls);
  wait(calls);

  for (unsigned unit = 0; unit < kUnits && result_bytes[unit]; ++unit) {
    const char *results = c_[2 * unit].fetch(unit, result_bytes[unit]);
    const Call *call = calls[unit].data();
    for (const Output &output : outputs) {
      const Range columns = output.weights->columns(unit);
      if (columns.size == 0) continue;
      const auto *sums = reinterpret_cast<const CValue *>(results + call->c_offset);
      copy_block({rows, columns}, sums, call++->args.ldc, output.c, output.pitch);
    }
  }
}

void Device::multiply(std::size_t n, const AMatrix &a, const std::vector<Output> &outputs) {
  for (const Output &output : outputs) {
    require_apart(footprint(output.c, n, output.weights->m, output.pitch, 1), "A",
                  footprint(a.values, n, output.weights->k, a.row_step, a.column_step));
  }
  const Packer pack_a = [&](const Args &args, std::size_t first, char *panel) {
    pack(args, from_row(a, first, args.k), panel);
  };
  multiply(n, std::vector{pack_a}, outputs);
}

void Device::multiply(std::size_t n, const std::vector<Packer> &pack_a, const std::vector<Output> &outputs) {
  if (n == 0 || outputs.empty()) return;
  const auto turn = take_turn();
  require_usable(outputs[0].weights->k);
  const std::vector<std::size_t> lengths = lengths_of(outputs);
  if (lengths.size() != pack_a.size() || std::count(lengths.begin(), lengths.end(), 0)) {
    throw Error("each output must name one of the A given, and each A must have an output");
  }
  for (const Output &output : outputs) {
    if (&output.weights->device_ != this) throw Error("the weights belong to another device");
    if (output.weights->k != lengths[output.input]) throw Error("weights that share an A must have the same k");
  }

  std::size_t at_once = n;
  for (bool is_first_try = true;; is_first_try = false) {
    try {
      reserve_rows(at_once, outputs);
      break;
    } catch (const OutOfMemory &) {
      release_workspace();
      if (is_first_try) continue;
      if (at_once == 1) throw;
      at_once = (at_once + 1) / 2;
    }
  }
  try {
    for (std::size_t first = 0; first < n; first += at_once) {
      multiply_rows({first, std::min(at_once, n - first)}, pack_a, outputs);
    }
  } catch (const std::exception &error) {
    failure_ = error.what();
    throw;
  }
}

}  // namespace gg_host
