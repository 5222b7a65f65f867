#include "product.h"

#include <algorithm>

namespace gg_blas {
namespace {

using gg_host::AMatrix;
using gg_host::Block;
using gg_host::BMatrix;
using gg_host::Range;

// With this many bands, a triangle costs 53% of the square.
constexpr std::size_t kBands = 16;
// The CPU takes a block in pieces of this size, which bounds the memory that it needs.
constexpr std::size_t kCpuPiece = 1024;

template <typename Matrix>
Matrix view(const Real *values, std::size_t pitch, bool transposed) {
  return {values, transposed ? 1 : pitch, transposed ? pitch : 1};
}

// The first value of an element of an operand.
const Real *element(const Operand &operand, std::size_t row, std::size_t column, std::size_t width) {
  return operand.values + width * (operand.transposed ? column * operand.pitch + row : row * operand.pitch + column);
}

// Those of some columns of a row that lie in the request's part of C.
Range inside(Part part, std::size_t row, Range columns) {
  const std::size_t first = part == Part::kUpper ? std::max(columns.first, row) : columns.first;
  const std::size_t end = part == Part::kLower ? std::min(columns.end(), row + 1) : columns.end();
  return {first, end > first ? end - first : 0};
}

// A factor of 1 changes nothing, and one of 0 leaves the value unread, which may be a NaN.
Scalar times(Scalar factor, const Real *value) {
  if (factor.is(0)) return {0, 0};
  if (factor.is(1)) return {value[0], value[1]};
  return {factor.re * value[0] - factor.im * value[1], factor.re * value[1] + factor.im * value[0]};
}

// c = alpha * sums + beta * c, for `count` elements.
void update(const Request &request, const Real *sums, Real *c, std::size_t count) {
  const Real alpha = request.alpha.re, beta = request.beta.re;
  if (request.is_complex) {
    for (std::size_t i = 0; i < 2 * count; i += 2) {
      const Scalar added = times(request.alpha, sums + i), kept = times(request.beta, c + i);
      c[i] = added.re + kept.re;
      c[i + 1] = added.im + kept.im;
    }
  } else if (beta == 0) {
    for (std::size_t i = 0; i < count; ++i) c[i] = alpha * sums[i];
  } else {
    for (std::size_t i = 0; i < count; ++i) c[i] = alpha * sums[i] + beta * c[i];
  }
}

std::vector<Range> pieces_of(Range whole, std::size_t size) {
  std::vector<Range> pieces;
  for (std::size_t first = whole.first; first < whole.end(); first += size) {
    pieces.push_back({first, std::min(size, whole.end() - first)});
  }
  return pieces;
}

}  // namespace

Band::Band(const Request &request, Range rows)
    : request_(request), top_(rows.first), left_(request.part == Part::kUpper ? rows.first : 0) {
  n = rows.size;
  k = request.width() * request.k;
  m = request.width() * ((request.part == Part::kLower ? rows.end() : request.m) - left_);
  a_transposed = request.a.transposed;
  b_transposed = request.b.transposed;
}

AMatrix Band::a(Range rows, Range terms) {
  const Operand &a = request_.a;
  const std::size_t width = request_.width();
  const Real *first = element(a, top_ + rows.first, terms.first / width, width);
  if (width == 1 || !a.transposed) return view<AMatrix>(first, width * a.pitch, a.transposed);

  // Each stored row becomes one of real parts and one of imaginary parts. BLAS conjugates only
  // what it transposes.
  a_panel_.resize(rows.size * terms.size);
  for (std::size_t term = 0; term < terms.size; term += 2) {
    const Real *from = first + term * a.pitch;
    Real *re = &a_panel_[term * rows.size], *im = re + rows.size;
    for (std::size_t row = 0; row < rows.size; ++row) {
      re[row] = from[2 * row];
      im[row] = a.conjugated ? -from[2 * row + 1] : from[2 * row + 1];
    }
  }
  return view<AMatrix>(a_panel_.data(), rows.size, true);
}

BMatrix Band::b(Range terms, Range columns) {
  const Operand &b = request_.b;
  const std::size_t width = request_.width();
  const Real *first = element(b, terms.first / width, left_ + columns.first / width, width);
  if (width == 1) return view<BMatrix>(first, b.pitch, b.transposed);

  // The panel lies as B does. Transposing [[re, im], [-im, re]] changes the sign of im, as
  // conjugating does.
  const std::size_t lines = b.transposed ? columns.size : terms.size;
  const std::size_t length = b.transposed ? terms.size : columns.size;
  const Real sign = b.transposed == b.conjugated ? 1 : -1;
  b_panel_.resize(lines * length);
  for (std::size_t line = 0; line < lines; line += 2) {
    const Real *from = first + line * b.pitch;
    Real *upper = &b_panel_[line * length], *lower = upper + length;
    for (std::size_t i = 0; i < length; i += 2) {
      upper[i] = lower[i + 1] = from[i];
      upper[i + 1] = sign * from[i + 1];
      lower[i] = -upper[i + 1];
    }
  }
  return view<BMatrix>(b_panel_.data(), length, b.transposed);
}

void Band::store(const Block &block, const Real *sums, std::size_t pitch) {
  const std::size_t width = request_.width();
  if (request_.part == Part::kWhole && request_.alpha.is(1) && request_.beta.is(0)) {
    return gg_host::copy_block({{top_ + block.rows.first, block.rows.size}, block.columns}, sums, pitch,
                               request_.c, width * request_.pitch);
  }
  const Range columns = {left_ + block.columns.first / width, block.columns.size / width};
  for (std::size_t i = 0; i < block.rows.size; ++i) {
    const std::size_t row = top_ + block.rows.first + i;
    const Range kept = inside(request_.part, row, columns);
    if (kept.size == 0) continue;
    update(request_, sums + i * pitch + width * (kept.first - columns.first),
           request_.c + width * (row * request_.pitch + kept.first), kept.size);
  }
}

std::vector<Range> bands_of(const Request &request) {
  if (request.part == Part::kWhole) return {{0, request.n}};
  const std::size_t tiles = std::max<std::size_t>(request.n / (kBands * gg_host::kTileN), 4);
  return pieces_of({0, request.n}, tiles * gg_host::kTileN);
}

void plain_gemm(std::size_t n, std::size_t k, std::size_t m, const AMatrix &a, const BMatrix &b, Real *c) {
  for (std::size_t row = 0; row < n; ++row, c += m) {
    for (std::size_t term = 0; term < k; ++term) {
      const Real factor = a.values[row * a.row_step + term * a.column_step];
      const Real *line = b.values + term * b.row_step;
      for (std::size_t column = 0; column < m; ++column) c[column] += factor * line[column * b.column_step];
    }
  }
}

void finish_on_cpu(Band &band, const Block &block, const RealGemm &gemm) {
  std::vector<Real> sums;
  for (const Range &rows : pieces_of(block.rows, kCpuPiece)) {
    for (const Range &columns : pieces_of(block.columns, kCpuPiece)) {
      sums.assign(rows.size * columns.size, 0);
      for (const Range &terms : pieces_of({0, band.k}, kCpuPiece)) {
        gemm(rows.size, terms.size, columns.size, band.a(rows, terms), band.b(terms, columns), sums.data());
      }
      band.store({rows, columns}, sums.data(), columns.size);
    }
  }
}

void scale_only(const Request &request) {
  for (std::size_t row = 0; row < request.n && !request.beta.is(1); ++row) {
    const Range kept = inside(request.part, row, {0, request.m});
    for (std::size_t column = kept.first; column < kept.end(); ++column) {
      Real *c = request.c + request.width() * (row * request.pitch + column);
      if (request.is_complex) {
        const Scalar scaled = times(request.beta, c);
        c[0] = scaled.re;
        c[1] = scaled.im;
      } else {
        *c = request.beta.is(0) ? 0 : request.beta.re * *c;
      }
    }
  }
}

}  // namespace gg_blas
