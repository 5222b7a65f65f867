// One call of gemm or syrk, with checked arguments and in row-major terms.
#pragma once

#include <cstddef>

#include "../cpp/design.h"

namespace gg_blas {

using Real = gg_host::CValue;

struct Scalar {
  Real re, im;

  bool is(Real value) const { return re == value && im == 0; }
};

// An operand, as a row-major matrix holds it or its transpose. A complex element is two values.
struct Operand {
  const Real *values;
  std::size_t pitch;  // in elements
  bool transposed, conjugated;
};

enum class Part { kWhole, kUpper, kLower };

// C[n x m] = alpha * A[n x k] * B[k x m] + beta * C, in one part of C.
struct Request {
  bool is_complex;
  std::size_t n, k, m;
  Scalar alpha;
  Operand a, b;
  Scalar beta;
  Real *c;
  std::size_t pitch;
  Part part;

  // Values in one element.
  std::size_t width() const { return is_complex ? 2 : 1; }
};

}  // namespace gg_blas
