// Gives test_cpp_runtime.py the C++ runtime as C functions. Each returns the error's text, or null.
#include "cpp/device.h"

using namespace gg_host;

namespace {

std::unique_ptr<Device> device;
std::vector<std::unique_ptr<Weights>> weights;

template <typename Action>
const char *attempt(Action action) {
  static std::string message;
  try {
    action();
    return nullptr;
  } catch (const std::exception &error) {
    return (message = error.what()).c_str();
  }
}

}  // namespace

extern "C" {

// The linker's --wrap sends the runtime's records through here, to be counted.
int records = 0;
gemm_result __real_gemm_program_add(gemm_program *, const Args *, int);
gemm_result __wrap_gemm_program_add(gemm_program *program, const Args *args, int waits) {
  ++records;
  return __real_gemm_program_add(program, args, waits);
}

// The test's UIO nodes are plain files, which have no interrupt to unmask.
long __wrap_write(int, const void *, std::size_t) { return -1; }

const char *open_device(std::size_t bank_bytes) {
  weights.clear();
  device.reset();
  Settings settings;
  settings.bank_bytes = bank_bytes;
  return attempt([&] { device = std::make_unique<Device>(settings); });
}

const char *multiply(std::size_t n, std::size_t k, std::size_t m, AMatrix *a, BMatrix *b, CValue *c,
                     std::size_t pitch) {
  return attempt([&] { device->multiply(n, k, m, *a, *b, c, pitch); });
}

const char *upload(BMatrix *b, std::size_t k, std::size_t m) {
  return attempt([&] { weights.push_back(device->upload(*b, k, m)); });
}

// The products with all weights so far lie side by side in C.
const char *multiply_by_weights(std::size_t n, AMatrix *a, CValue *c, std::size_t pitch) {
  std::vector<Output> outputs;
  for (const auto &each : weights) {
    outputs.push_back({each.get(), c, pitch});
    c += each->m;
  }
  return attempt([&] { device->multiply(n, *a, outputs); });
}
}
