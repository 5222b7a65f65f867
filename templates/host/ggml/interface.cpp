#include "interface.h"

#include <cstring>

#include "ggml-cpp.h"

namespace gg_ggml {
namespace {

// Zeros, with room after them for a ggml whose structure is longer.
template <typename Structure>
struct Padded {
  Structure value;
  char room[1024];
};

// Whether ggml's own `read` finds a field where the headers put it.
template <typename Structure, typename Field, typename Read>
bool finds(Field *Structure::*field, Read read) {
  Padded<Structure> probe{};
  probe.value.*field = reinterpret_cast<Field *>(probe.room);
  return read(&probe.value) == probe.value.*field;
}

// The backend skips a node without this flag, which an older ggml never sets.
bool marks_what_to_compute() {
  const ggml_context_ptr context(ggml_init({1 << 20, nullptr, true}));
  ggml_tensor *node = ggml_dup(context.get(), ggml_new_tensor_1d(context.get(), GGML_TYPE_F32, 1));
  ggml_build_forward_expand(ggml_new_graph(context.get()), node);
  return node->flags & GGML_TENSOR_FLAG_COMPUTE;
}

}  // namespace

const char *interface_mismatch() {
  if (!finds(&ggml_backend::device, ggml_backend_get_device)) return "ggml_backend";
  if (!finds(&ggml_backend_device::reg, ggml_backend_dev_backend_reg)) return "ggml_backend_device";
  if (!finds(&ggml_backend_buffer::buft, ggml_backend_buffer_get_type)) return "ggml_backend_buffer";
  if (!finds(&ggml_backend_buffer_type::device, ggml_backend_buft_get_device)) return "ggml_backend_buffer_type";
  const Padded<ggml_tensor> tensor{};
  if (ggml_get_name(&tensor.value) != tensor.value.name) return "ggml_tensor";
  if (!marks_what_to_compute()) return "ggml_tensor_flag";
  const auto is_named = [](ggml_op op, const char *name) { return std::strcmp(ggml_op_name(op), name) == 0; };
  return is_named(GGML_OP_MUL_MAT, "MUL_MAT") && is_named(GGML_OP_TRANSPOSE, "TRANSPOSE") ? nullptr : "ggml_op";
}

}  // namespace gg_ggml
