// Decides where a product runs, and sees it through whatever becomes of the device.
#pragma once

#include "product.h"

namespace gg_blas {

// Whether the device is there, or may be, and the product repays its transfers.
bool suits_kernel(const Request &request, bool has_blas);

// Computes the request on the kernel. If that fails before any of C is written, it returns
// kUntouched. If it fails later, `cpu` computes the rest.
enum class Outcome { kOnKernel, kFinishedOnCpu, kUntouched };
Outcome run_on_kernel(const Request &request, const RealGemm &cpu);

// Computes the request in a program that has no BLAS.
void run_without_blas(const Request &request);

// Prints a product's line, if NAME_VERBOSE asks for it. The sizes are BLAS's own.
void log_product(const char *routine, long long m, long long n, long long k, bool on_kernel);

}  // namespace gg_blas
