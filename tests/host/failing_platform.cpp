// Wraps the simulated platform, whose unit then fails at the wait that FAIL_AT_WAIT counts.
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

  void start(unsigned unit, const std::vector<Call> &calls) override { real->start(unit, calls); }

  void wait(unsigned unit, double seconds) override {
    if (--waits_left == 0) throw Error("a planted fault");
    real->wait(unit, seconds);
  }

  std::unique_ptr<Platform> real;
  int waits_left = std::atoi(std::getenv("FAIL_AT_WAIT"));
};

std::unique_ptr<Platform> open_failing(const Settings &settings) {
  auto platform = std::make_unique<Failing>();
  platform->real = open_real(settings);
  return platform;
}
