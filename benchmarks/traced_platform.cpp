// A platform whose kernel and transfers cost nothing, for parts/llama_tokens.py. When the program
// ends, it writes each step that the C++ runtime took to the file that TRACE names.
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "../cpp/platform.h"

using namespace gg_host;

namespace {

// `value` is the bytes, the unit, or for a wait the process's CPU time in nanoseconds.
struct Step {
  const char *kind;
  std::size_t value, n = 0, k = 0, m = 0;
};

struct Trace : std::vector<Step> {
  ~Trace() {
    std::FILE *file = std::fopen(std::getenv("TRACE"), "w");
    for (const Step &step : *this) std::fprintf(file, "%s %zu %zu %zu %zu\n", step.kind, step.value, step.n, step.k, step.m);
    std::fclose(file);
  }
} trace;

struct TracedBuffer : Buffer {
  explicit TracedBuffer(std::size_t size) : size(size) { trace.push_back({"allocate", size}); }
  ~TracedBuffer() override { trace.push_back({"free", size}); }

  void upload(std::size_t bytes) override { trace.push_back({"transfer", bytes}); }
  void download(std::size_t bytes) override { trace.push_back({"transfer", bytes}); }

  std::size_t size;
};

struct Traced : Platform {
  // C holds ordinary numbers, since the host is quicker with zeros.
  std::unique_ptr<Buffer> allocate(unsigned, unsigned port, char *pages, std::size_t bytes) override {
    for (std::size_t i = 0; port == kCPort && i < bytes / sizeof(CValue); ++i) {
      reinterpret_cast<CValue *>(pages)[i] = drand48() - 0.5;
    }
    return std::make_unique<TracedBuffer>(bytes);
  }

  void start(unsigned unit, const std::vector<Call> &calls) override {
    for (const Call &call : calls) trace.push_back({"call", unit, call.args.n, call.args.k, call.args.m});
  }

  void wait(unsigned unit, double) override {
    if (unit == 0) trace.push_back({"wait", std::size_t(1e9 * std::clock() / CLOCKS_PER_SEC)});
  }
};

}  // namespace

std::unique_ptr<Platform> gg_host::open_platform(const Settings &) { return std::make_unique<Traced>(); }
