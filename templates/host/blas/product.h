// A request as real products, for the kernel or for the CPU.
#pragma once

#include <functional>

#include "../cpp/device.h"
#include "request.h"

namespace gg_blas {

// A band of a request's rows. The kernel forms the sums, and `store` applies alpha and beta as it
// copies them, so the old C is never uploaded.
//
// A complex A is read as a real n x 2k matrix, and each element of B becomes [[re, im], [-im, re]].
// The real n x 2m result is the complex one, and no multiplier idles.
class Band : public gg_host::Product {
 public:
  Band(const Request &request, gg_host::Range rows);

  gg_host::AMatrix a(gg_host::Range rows, gg_host::Range terms) override;
  gg_host::BMatrix b(gg_host::Range terms, gg_host::Range columns) override;
  void store(const gg_host::Block &block, const Real *sums, std::size_t pitch) override;

  gg_host::Block whole() const { return {{0, n}, {0, m}}; }

 private:
  const Request &request_;
  const std::size_t top_, left_;  // in C's elements
  std::vector<Real> a_panel_, b_panel_;
};

// The rows of each band. A triangle has several, each only as wide as its part of the triangle.
std::vector<gg_host::Range> bands_of(const Request &request);

// C += A * B, for a compact row-major C.
using RealGemm = std::function<void(std::size_t n, std::size_t k, std::size_t m, const gg_host::AMatrix &a,
                                    const gg_host::BMatrix &b, Real *c)>;

// A RealGemm for a program that has no BLAS.
void plain_gemm(std::size_t n, std::size_t k, std::size_t m, const gg_host::AMatrix &a,
                const gg_host::BMatrix &b, Real *c);

// Computes and stores one block of a band.
void finish_on_cpu(Band &band, const gg_host::Block &block, const RealGemm &gemm);

// C = beta * C, which reads neither A nor B, and with a beta of 0 not even C.
void scale_only(const Request &request);

}  // namespace gg_blas
