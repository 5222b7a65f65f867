// The backend's buffers, which hold tensors in the host's memory as ggml lays them out.
//
// A buffer with weights in it does not say that it is the host's. So every write passes through here
// and drops the packed copy, and no other backend, such as BLAS, takes its products. Any other
// buffer does, so that the CPU works in place on results and on a KV cache.
#pragma once

#include <cstddef>

#include "interface.h"

namespace gg_ggml {

ggml_backend_buffer_type_t buffer_type(ggml_backend_dev_t device);

// A buffer over a mapped file, so that the host needs no copy of the weights.
ggml_backend_buffer_t borrow_buffer(ggml_backend_dev_t device, void *data, std::size_t bytes, std::size_t largest);

bool is_ours(ggml_backend_buffer_type_t type);

// Whether the tensor changes only through these buffers' functions, so that it is packed once.
bool is_lasting(const ggml_tensor &tensor);

}  // namespace gg_ggml
