// Requests on standard input and replies on standard output. wire.py is the other end.
//
// A message is made of 64-bit numbers and of blobs, which are a length and then its bytes. A reply
// starts with any number of progress reports, each a count of words, and then a zero. Among
// those, a program asks for each call's request, and for its turn to read another unit's mark.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "sim/runtime.h"

namespace gg_sim {
namespace wire {

constexpr uint64_t kBeginsCall = UINT64_MAX, kReadsMark = UINT64_MAX - 1;

inline void check(bool ok, const char *action) {
  if (ok) return;
  std::perror(action);
  std::exit(kSystemError);
}

inline bool has_request() { return std::ungetc(std::getchar(), stdin) != EOF; }

inline uint64_t read_number() {
  uint64_t value;
  check(std::fread(&value, sizeof value, 1, stdin) == 1, "cannot read a request");
  return value;
}

inline std::string read_blob() {
  std::string bytes(read_number(), '\0');
  check(std::fread(&bytes[0], 1, bytes.size(), stdin) == bytes.size(), "cannot read a request");
  return bytes;
}

inline void write_number(uint64_t value) {
  check(std::fwrite(&value, sizeof value, 1, stdout) == 1, "cannot reply");
}

template <typename Items>
void write_blob(const Items &items) {
  const uint64_t bytes = items.size() * sizeof items[0];
  write_number(bytes);
  check(bytes == 0 || std::fwrite(items.data(), bytes, 1, stdout) == 1, "cannot reply");
}

inline void flush() { check(std::fflush(stdout) == 0, "cannot reply"); }

}  // namespace wire
}  // namespace gg_sim
