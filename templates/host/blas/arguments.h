// The arguments of gemm and syrk, in one form for Fortran and CBLAS.
#pragma once

#include <cstdint>

#include "request.h"

namespace gg_blas {

// The values of cblas.h's enumerations.
enum { kRowMajor = 101, kColMajor, kNoTrans = 111, kTrans, kConjTrans, kUpper = 121, kLower };

// The enumeration for a Fortran argument, or 0.
int trans_of(const char *letter);
int uplo_of(const char *letter);

// An argument that is out of its range. CBLAS counts the positions, from 1.
struct Fault {
  int position = 0;  // 0 if all are valid
  const char *name;
  std::int64_t value, least, most;
};

// Tells a program that has no BLAS of a fault: through its xerbla, or else on standard error.
void report(const Fault &fault, const char *routine, bool is_fortran);

// A complex matrix or factor is pairs of values. For syrk, B is A and m is n.
struct Arguments {
  bool is_syrk, is_complex;
  int order, uplo, trans_a, trans_b;
  std::int64_t m, n, k;
  const Real *alpha, *a;
  std::int64_t lda;
  const Real *b;
  std::int64_t ldb;
  const Real *beta;
  Real *c;
  std::int64_t ldc;

  Fault fault() const;
  // Only for arguments that have no fault.
  Request request() const;
};

}  // namespace gg_blas
