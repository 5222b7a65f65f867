// Gives the first unit three calls at once, and prints the platform's error, if there is one.
#include <cstdio>

#include "cpp/platform.h"

using namespace gg_host;

int main() try {
  const auto platform = open_platform({});
  alignas(kPageBytes) static char page[kPageBytes];
  const auto buffer = platform->allocate(0, kAPort, page, sizeof page);
  Call call{};
  call.buffers.fill(buffer.get());
  platform->start(0, {call, call, call});
  platform->wait(0, 1);
} catch (const Error &error) {
  std::puts(error.what());
}
