// Wraps the simulated platform. A unit fails at the wait that FAIL_AT_WAIT counts, and with
// DROP_TERMS every sum lacks half of its terms. SHOW_LAUNCHES prints those of the first unit.
#include <cstdio>
#include <cstdlib>

#include "../cpp/platform.h"

using namespace gg_host;

// The linker's --wrap gives these names to open_platform.
std::unique_ptr<Platform> open_real(const Settings &) asm("__real_" WRAPPED);
std::unique_ptr<Platform> open_failing(const Settings &) asm("__wrap_" WRAPPED);

struct Failing : Platform {
  std::unique_ptr<Buffer> allocate(unsigned unit, unsigned port, char *pages, std::size_t bytes) override {
    return real->allocate(unit, port, pages, bytes);
  }

  bool runs_programs() const override { return real->runs_programs(); }

  void start(unsigned unit, const std::vector<Call> &given) override {
    std::vector<Call> calls = given;
    for (Call &call : calls) {
      if (std::getenv("DROP_TERMS")) call.args.k /= 2;
      if (std::getenv("SHOW_LAUNCHES") && unit == 0) std::fprintf(stderr, "launch of %u records\n", call.records);
    }
    real->start(unit, calls);
  }

  void wait(unsigned unit, double seconds) override {
    if (--waits_left == 0) throw Error("a planted fault");
    real->wait(unit, seconds);
  }

  std::unique_ptr<Platform> real;
  int waits_left = std::getenv("FAIL_AT_WAIT") ? std::atoi(std::getenv("FAIL_AT_WAIT")) : 0;
};

std::unique_ptr<Platform> open_failing(const Settings &settings) {
  auto platform = std::make_unique<Failing>();
  platform->real = open_real(settings);
  return platform;
}
