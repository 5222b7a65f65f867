// Prints whether a fork shares a page with its parent: while a card has it pinned, and afterwards.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "cpp/platform.h"

using namespace gg_host;

static const char *in_a_fork(const char *page) {
  if (fork() == 0) _exit(*page);
  int status;
  wait(&status);
  return WEXITSTATUS(status) == *page ? "shared" : "apart";
}

int main() {
  const auto platform = open_platform({});
  char *page = static_cast<char *>(std::aligned_alloc(getpagesize(), getpagesize()));
  auto buffer = platform->allocate(0, kAPort, page, getpagesize());
  *page = 7;
  std::puts(in_a_fork(page));
  buffer.reset();
  std::puts(in_a_fork(page));
}
