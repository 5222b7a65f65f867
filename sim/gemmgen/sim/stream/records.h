// The files through which a stream block's simulators take their words and give them back.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

// One word. simulators.py has the same layout.
struct Record {
  uint64_t cycles;  // at the end of a frame of C: since the first word of its frame of A
  uint8_t port, last, user;
  uint8_t alone;  // this frame of A waits until all earlier ones have left
  uint8_t unused[4];
  uint8_t data[(GG_BYTES + 7) / 8 * 8];
};

inline std::FILE *open_or_exit(const char *path, const char *mode) {
  std::FILE *file = std::fopen(path, mode);
  if (file) return file;
  std::perror(path);
  std::exit(3);
}

inline std::vector<Record> read_records(const char *path) {
  std::FILE *file = open_or_exit(path, "rb");
  std::vector<Record> records;
  for (Record record; std::fread(&record, sizeof record, 1, file) == 1;) records.push_back(record);
  std::fclose(file);
  return records;
}
