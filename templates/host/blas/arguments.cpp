#include "arguments.h"

#include <algorithm>
#include <cctype>
#include <cstdio>

// The program's handlers are only declared here. A definition, even a weak one, would replace the
// handler of its BLAS for every routine.
extern "C" {
__attribute__((weak)) void xerbla_(const char *routine, const std::int64_t *position, std::size_t length);
__attribute__((weak)) void cblas_xerbla(int position, const char *routine, const char *form, ...);
// Handlers written for the reference library renumber the arguments while this is set.
extern int RowMajorStrg __attribute__((weak));
}

namespace gg_blas {
namespace {

template <std::size_t Count>
Fault first_fault(const Fault (&ranges)[Count]) {
  for (const Fault &range : ranges) {
    if (range.value < range.least || range.value > range.most) return range;
  }
  return {};
}

Fault size(int position, const char *name, std::int64_t value) { return {position, name, value, 0, INT64_MAX}; }

Fault pitch(int position, const char *name, std::int64_t value, std::int64_t line) {
  return {position, name, value, std::max<std::int64_t>(line, 1), INT64_MAX};
}

}  // namespace

int trans_of(const char *letter) {
  const char lower = *letter | 0x20;
  return lower == 'n' ? kNoTrans : lower == 't' ? kTrans : lower == 'c' ? kConjTrans : 0;
}

int uplo_of(const char *letter) {
  const char lower = *letter | 0x20;
  return lower == 'u' ? kUpper : lower == 'l' ? kLower : 0;
}

Fault Arguments::fault() const {
  const bool by_rows = order == kRowMajor;
  const std::int64_t a_line = by_rows == (trans_a == kNoTrans) ? k : m;
  const std::int64_t b_line = by_rows == (trans_b == kNoTrans) ? n : k;
  const Fault of_order = {1, "order", order, kRowMajor, kColMajor};
  if (is_syrk) {
    return first_fault({of_order, {2, "uplo", uplo, kUpper, kLower},
                        {3, "trans", trans_a, kNoTrans, is_complex ? kTrans : kConjTrans},
                        size(4, "n", n), size(5, "k", k), pitch(8, "lda", lda, a_line), pitch(11, "ldc", ldc, n)});
  }
  return first_fault({of_order, {2, "trans_a", trans_a, kNoTrans, kConjTrans},
                      {3, "trans_b", trans_b, kNoTrans, kConjTrans},
                      size(4, "m", m), size(5, "n", n), size(6, "k", k), pitch(9, "lda", lda, a_line),
                      pitch(11, "ldb", ldb, b_line), pitch(14, "ldc", ldc, by_rows ? n : m)});
}

Request Arguments::request() const {
  const auto scalar = [this](const Real *value) { return Scalar{value[0], is_complex ? value[1] : 0}; };
  const auto operand = [this](const Real *values, std::int64_t pitch, int trans) {
    return Operand{values, std::size_t(pitch), trans != kNoTrans, is_complex && trans == kConjTrans};
  };
  const bool by_rows = order == kRowMajor;
  const Part part = !is_syrk ? Part::kWhole : by_rows == (uplo == kUpper) ? Part::kUpper : Part::kLower;
  Request request = {is_complex, std::size_t(m), std::size_t(k), std::size_t(n), scalar(alpha),
                     operand(a, lda, trans_a), operand(b, ldb, trans_b), scalar(beta), c, std::size_t(ldc), part};
  // A column-major matrix is the row-major image of its transpose, and C' = B' * A'.
  if (!by_rows) {
    std::swap(request.n, request.m);
    std::swap(request.a, request.b);
  }
  return request;
}

void report(const Fault &fault, const char *routine, bool is_fortran) {
  const bool is_low = fault.value < fault.least;
  char cause[96];
  std::snprintf(cause, sizeof cause, "%s is %lld, but must be at %s %lld", fault.name, (long long)fault.value,
                is_low ? "least" : "most", (long long)(is_low ? fault.least : fault.most));
  const std::int64_t position = fault.position - is_fortran;
  if (is_fortran && xerbla_) {
    char padded[] = "      ";
    const char *name = std::strstr(routine, "scipy_") ? routine + std::strlen("scipy_") : routine;
    std::transform(name, name + std::strlen("dgemm"), padded, ::toupper);
    xerbla_(padded, &position, std::strlen(padded));
  } else if (!is_fortran && cblas_xerbla) {
    if (&RowMajorStrg) RowMajorStrg = 0;
    cblas_xerbla(int(position), routine, "%s\n", cause);
  } else {
    std::fprintf(stderr, "Parameter %d to routine %s was incorrect: %s\n", int(position), routine, cause);
  }
}

}  // namespace gg_blas
