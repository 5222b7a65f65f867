// ggml's tensors in the kernel's layout.
#pragma once

#include "../cpp/platform.h"
#include "interface.h"

namespace gg_ggml {

// The kernel cannot hold the values of some weights.
struct Unfit : gg_host::Error {
  using Error::Error;
};

// The K at which the kernel multiplies these weights, or 0 if it does not take their type.
std::size_t terms_of(const ggml_tensor &weights);

// Packs a call's rows of the weights, from `first` on. Throws Unfit.
void pack_weights(const gg_host::Args &args, const ggml_tensor &weights, std::size_t first, char *panel);

// The type to which ggml's CPU backend rounds the input of such weights. This backend does the same,
// so that the two differ only in the order of their sums.
ggml_type input_type_of(ggml_type weights);

// Quantises and packs a call's rows of floats, from `first` on, to meet weights of that type.
void pack_input(const gg_host::Args &args, ggml_type type, const ggml_tensor &input, std::size_t first, char *panel);

// The bytes from row to row, through all of a batch. Where ne[1] is 1, even a contiguous tensor may
// have any nb[1].
inline std::size_t pitch_of(const ggml_tensor &tensor) {
  return ggml_is_contiguous(&tensor) ? ggml_row_size(tensor.type, tensor.ne[0]) : tensor.nb[1];
}

inline const char *row_of(const ggml_tensor &tensor, std::size_t row) {
  return static_cast<const char *>(tensor.data) + row * pitch_of(tensor);
}

}  // namespace gg_ggml
