// A platform whose kernel and transfers cost nothing, for parts/blas.py. It tells that part of each
// step that the C++ runtime takes, so that the models can put a time on it.
#include "../cpp/device.h"

using namespace gg_host;

namespace {

// The step, and the unit or the bytes. A start also has its n, k and m.
using Listener = void (*)(const char *, std::size_t, std::size_t, std::size_t, std::size_t);
Listener listener = nullptr;
double work = 0;

void tell(const char *step, std::size_t value, const Args &args = {}) {
  if (listener) listener(step, value, args.n, args.k, args.m);
}

struct FreeBuffer : Buffer {
  void upload(std::size_t bytes) override { tell("transfer", bytes); }
  void download(std::size_t bytes) override { tell("transfer", bytes); }
};

struct Free : Platform {
  std::unique_ptr<Buffer> allocate(unsigned, unsigned, char *, std::size_t) override {
    return std::make_unique<FreeBuffer>();
  }

  void start(unsigned unit, const std::vector<Call> &calls) override {
    for (const Call &call : calls) {
      work += 1.0 * call.args.n * call.args.k * call.args.m;
      tell("start", unit, call.args);
    }
  }

  void wait(unsigned unit, double) override { tell("wait", unit); }
};

// A product with no matrices. Their steps are 0, so the runtime leaves them to the C driver's
// packing, in whose place the linker's --wrap puts functions that skip a rehearsal.
struct Rehearsal : Product {
  AMatrix a(Range rows, Range terms) override {
    tell("copy", rows.size * terms.size * sizeof(AValue));
    return {};
  }

  BMatrix b(Range terms, Range columns) override {
    tell("copy", terms.size * columns.size * sizeof(BValue));
    return {};
  }

  void store(const Block &block, const CValue *, std::size_t) override {
    tell("copy", block.rows.size * block.columns.size * sizeof(CValue));
  }
};

}  // namespace

std::unique_ptr<Platform> gg_host::open_platform(const Settings &) { return std::make_unique<Free>(); }

extern "C" {

void __real_gemm_pack_a(const Args *, void *, std::uint32_t, const AMatrix *);
void __real_gemm_pack_b(const Args *, void *, std::uint32_t, const BMatrix *);

void __wrap_gemm_pack_a(const Args *args, void *buffer, std::uint32_t item, const AMatrix *a) {
  if (!listener) __real_gemm_pack_a(args, buffer, item, a);
}

void __wrap_gemm_pack_b(const Args *args, void *buffer, std::uint32_t item, const BMatrix *b) {
  if (!listener) __real_gemm_pack_b(args, buffer, item, b);
}

void rehearse(int size, Listener told) {
  Rehearsal product;
  product.n = product.k = product.m = size;
  listener = told;
  Device().multiply(product);
  listener = nullptr;
}

// The multiply-accumulates of all calls so far.
double work_done() { return work; }

// Calls a cblas_dgemm with 64-bit integers `count` times, on row-major matrices.
void repeat(void (*gemm)(int, int, int, long, long, long, double, const double *, long, const double *, long,
                         double, double *, long),
            int count, int size, const double *a, const double *b, double *c) {
  while (count--) gemm(101, 111, 111, size, size, size, 1, a, size, b, size, 0, c, size);
}
}
