#include "copy.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>

#include "platform.h"

namespace gg_host {
namespace {

// A copy of this size would not stay in a core's cache.
constexpr std::size_t kLargeBytes = 1 << 20;

// Writes past the caches, which saves reading each line that is about to be overwritten. memcpy
// does so only for a run far longer than a row.
void stream_row(char *to, const char *from, std::size_t bytes) {
  std::size_t done = 0;
#ifdef __SSE2__
  constexpr std::size_t kLine = 64;
  if (bytes >= 4 * kLine) {
    done = -reinterpret_cast<std::uintptr_t>(to) % kLine;
    std::memcpy(to, from, done);
    for (const std::size_t end = bytes - (bytes - done) % kLine; done < end; done += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i *>(to + done),
                       _mm_loadu_si128(reinterpret_cast<const __m128i *>(from + done)));
    }
  }
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

template <typename Value>
void copy_rows(Value *to, std::size_t to_pitch, const Value *from, std::size_t from_pitch, std::size_t rows,
               std::size_t columns) {
  const std::size_t bytes = columns * sizeof(Value);
  for (std::size_t row = 0; row < rows && bytes; ++row, to += to_pitch, from += from_pitch) {
    if (rows * bytes < kLargeBytes) {
      std::memcpy(to, from, bytes);
    } else {
      stream_row(reinterpret_cast<char *>(to), reinterpret_cast<const char *>(from), bytes);
    }
  }
#ifdef __SSE2__
  _mm_sfence();
#endif
}

// Copies a matrix whose stored rows are contiguous, and tells whether it was one.
template <typename Value, typename Matrix>
bool copy_plain(char *panel, std::size_t pitch, const Matrix &matrix, std::size_t rows, std::size_t columns,
                bool transposed) {
  if ((transposed ? matrix.row_step : matrix.column_step) != 1) return false;
  copy_rows(reinterpret_cast<Value *>(panel), pitch, matrix.values, transposed ? matrix.column_step : matrix.row_step,
            transposed ? columns : rows, transposed ? rows : columns);
  return true;
}

}  // namespace

void pack(const Args &args, const AMatrix &a, char *panel) {
  if (kAIsPlain && copy_plain<AValue>(panel, args.lda, a, args.n, args.k, args.flags & kATransposed)) return;
  pack_a(&args, panel, 0, &a);
}

void pack(const Args &args, const BMatrix &b, char *panel) {
  if (kBIsPlain && copy_plain<BValue>(panel, args.ldb, b, args.k, args.m, args.flags & kBTransposed)) return;
  pack_b(&args, panel, 0, &b);
}

void copy_block(const Block &block, const CValue *sums, std::size_t sums_pitch, CValue *c, std::size_t pitch) {
  copy_rows(c + block.rows.first * pitch + block.columns.first, pitch, sums, sums_pitch, block.rows.size,
            block.columns.size);
}

void require_apart(const Footprint &c, const char *name, const Footprint &operand) {
  for (std::size_t row = 0; row < c.lines && operand.lines; ++row) {
    const std::uintptr_t first = c.first + row * c.step, last = first + c.bytes - 1;
    if (last < operand.first) continue;
    // Of the lines that start by the row's end, the last reaches furthest.
    const std::size_t line =
        operand.step ? std::min<std::size_t>((last - operand.first) / operand.step, operand.lines - 1) : 0;
    if (operand.first + line * operand.step + operand.bytes > first) {
      throw Error(std::string("C overlaps ") + name + ", which is read while C is written; give C memory of its own");
    }
  }
}

}  // namespace gg_host
