// gemm and syrk with the signatures of Fortran and of CBLAS, for either width of integer.
#pragma once

#include <algorithm>
#include <limits>

#include "arguments.h"
#include "dispatch.h"
#include "their_blas.h"

namespace gg_blas {

// CBLAS passes a real factor by value, and a complex one by its address.
using Complex = const Real *;
inline const Real *address_of(const Real &factor) { return &factor; }
inline const Real *address_of(Complex factor) { return factor; }

// A BLAS with 64-bit integers, such as Debian's libblas64, may have the same names as one with 32. So
// every size goes to theirs in 64 bits, of which the other kind reads the low half.
using Wide = std::int64_t;

// Set while their BLAS has a product, since a CBLAS routine may call the Fortran one, which is ours.
inline thread_local bool is_passed_on = false;

// An exported name. `real_gemm` is the Fortran routine of the same BLAS that can finish a product.
template <typename Int>
class Routine {
 public:
  constexpr Routine(const char *symbol, const char *real_gemm) : theirs_(symbol), real_gemm_(real_gemm) {}

  void gemm(bool is_complex, const char *trans_a, const char *trans_b, const Int *m, const Int *n, const Int *k,
            const Real *alpha, const Real *a, const Int *lda, const Real *b, const Int *ldb, const Real *beta,
            Real *c, const Int *ldc) {
    serve(kFortran, {false, is_complex, kColMajor, 0, trans_of(trans_a), trans_of(trans_b), *m, *n, *k, alpha,
                     a, *lda, b, *ldb, beta, c, *ldc},
          trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, kLetter, kLetter);
  }

  void syrk(bool is_complex, const char *uplo, const char *trans, const Int *n, const Int *k, const Real *alpha,
            const Real *a, const Int *lda, const Real *beta, Real *c, const Int *ldc) {
    serve(kFortran, {true, is_complex, kColMajor, uplo_of(uplo), trans_of(trans), other(trans_of(trans)), *n, *n,
                     *k, alpha, a, *lda, a, *lda, beta, c, *ldc},
          uplo, trans, n, k, alpha, a, lda, beta, c, ldc, kLetter, kLetter);
  }

  template <typename Factor>
  void cblas_gemm(int order, int trans_a, int trans_b, Int m, Int n, Int k, Factor alpha, const Real *a, Int lda,
                  const Real *b, Int ldb, Factor beta, Real *c, Int ldc) {
    serve(!kFortran, {false, std::is_pointer_v<Factor>, order, 0, trans_a, trans_b, m, n, k, address_of(alpha),
                      a, lda, b, ldb, address_of(beta), c, ldc},
          order, trans_a, trans_b, Wide(m), Wide(n), Wide(k), alpha, a, Wide(lda), b, Wide(ldb), beta, c, Wide(ldc));
  }

  template <typename Factor>
  void cblas_syrk(int order, int uplo, int trans, Int n, Int k, Factor alpha, const Real *a, Int lda, Factor beta,
                  Real *c, Int ldc) {
    serve(!kFortran, {true, std::is_pointer_v<Factor>, order, uplo, trans, other(trans), n, n, k,
                      address_of(alpha), a, lda, a, lda, address_of(beta), c, ldc},
          order, uplo, trans, Wide(n), Wide(k), alpha, a, Wide(lda), beta, c, Wide(ldc));
  }

 private:
  static constexpr bool kFortran = true;
  static constexpr std::size_t kLetter = 1;  // Fortran passes the length of each string last

  static int other(int trans) { return trans == kNoTrans ? kTrans : kNoTrans; }

  // `given` is what the caller passed.
  template <typename... Given>
  void serve(bool is_fortran, const Arguments &arguments, Given... given) {
    const auto theirs = [this] { return theirs_.as<void(Given...)>(); };
    if (is_passed_on && theirs()) return theirs()(given...);
    // Their BLAS knows the program's handler, and any value of its own that we would refuse.
    if (const Fault fault = arguments.fault(); fault.position) {
      return theirs() ? theirs()(given...) : report(fault, theirs_.symbol, is_fortran);
    }
    const Request request = arguments.request();
    if (request.n == 0 || request.m == 0) return;
    if (request.k == 0 || request.alpha.is(0)) return scale_only(request);

    const auto cpu = [this](auto &&...operands) { finishing_gemm(operands...); };
    const Outcome outcome = suits_kernel(request, theirs()) ? run_on_kernel(request, cpu) : Outcome::kUntouched;
    log_product(theirs_.symbol, arguments.m, arguments.n, arguments.k, outcome == Outcome::kOnKernel);
    if (outcome != Outcome::kUntouched) return;
    if (!theirs()) return run_without_blas(request);
    is_passed_on = true;
    theirs()(given...);
    is_passed_on = false;
  }

  // A RealGemm. Fortran's C is column-major, so it computes C' = B' * A'.
  void finishing_gemm(std::size_t n, std::size_t k, std::size_t m, const gg_host::AMatrix &a,
                      const gg_host::BMatrix &b, Real *c) {
    using Gemm = void(const char *, const char *, const Wide *, const Wide *, const Wide *, const Real *, const Real *,
                      const Wide *, const Real *, const Wide *, const Real *, Real *, const Wide *, std::size_t, std::size_t);
    const bool a_plain = a.column_step == 1 && a.row_step >= k, b_plain = b.column_step == 1 && b.row_step >= m;
    const std::size_t a_pitch = a_plain ? a.row_step : a.column_step, b_pitch = b_plain ? b.row_step : b.column_step;
    Gemm *gemm = real_gemm_.as<Gemm>();
    if (!gemm || std::max(a_pitch, b_pitch) > std::size_t(std::numeric_limits<Int>::max())) {
      return plain_gemm(n, k, m, a, b, c);
    }
    const Wide rows = m, columns = n, terms = k, lda = a_pitch, ldb = b_pitch;
    const Real one = 1;
    gemm(b_plain ? "N" : "T", a_plain ? "N" : "T", &rows, &columns, &terms, &one, b.values, &ldb, a.values, &lda,
         &one, c, &rows, kLetter, kLetter);
  }

  Theirs theirs_, real_gemm_;
};

}  // namespace gg_blas
