#include "buffers.h"

#include "packing.h"
#include "store.h"

namespace gg_ggml {
namespace {

// What the CPU backend expects of a tensor's data.
constexpr std::size_t kAlignment = 64;

const char *type_name(ggml_backend_buffer_type_t) { return gg_host::kName; }

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, std::size_t bytes);

ggml_backend_buffer_type_t weights_type(ggml_backend_dev_t device) {
  static ggml_backend_buffer_type type = [device] {
    ggml_backend_buffer_type made{};
    made.iface.get_name = type_name;
    made.iface.alloc_buffer = allocate;
    made.iface.get_alignment = [](ggml_backend_buffer_type_t) { return kAlignment; };
    made.device = device;
    return made;
  }();
  return &type;
}

void *for_writing(void *data, std::size_t offset, std::size_t bytes) {
  char *first = static_cast<char *>(data) + offset;
  Store::instance().forget(first, bytes);
  return first;
}

ggml_backend_buffer_i borrowed_functions() {
  ggml_backend_buffer_i functions{};
  functions.free_buffer = [](ggml_backend_buffer_t buffer) { Store::instance().forget(buffer->context, buffer->size); };
  functions.get_base = [](ggml_backend_buffer_t buffer) { return buffer->context; };
  functions.get_tensor = [](ggml_backend_buffer_t, const ggml_tensor *tensor, void *to, size_t offset, size_t bytes) {
    std::memcpy(to, static_cast<const char *>(tensor->data) + offset, bytes);
  };
  functions.set_tensor = [](ggml_backend_buffer_t, ggml_tensor *tensor, const void *from, size_t offset, size_t bytes) {
    std::memcpy(for_writing(tensor->data, offset, bytes), from, bytes);
  };
  functions.memset_tensor = [](ggml_backend_buffer_t, ggml_tensor *tensor, uint8_t value, size_t offset, size_t bytes) {
    std::memset(for_writing(tensor->data, offset, bytes), value, bytes);
  };
  functions.clear = [](ggml_backend_buffer_t buffer, uint8_t value) {
    std::memset(for_writing(buffer->context, 0, buffer->size), value, buffer->size);
  };
  return functions;
}

// ggml says what a buffer is for only after it has placed the tensors. llama.cpp names those of a
// KV cache, which may be quantised too, cache_k and cache_v.
ggml_status place_tensor(ggml_backend_buffer_t buffer, ggml_tensor *tensor) {
  const bool is_state = buffer->usage == GGML_BACKEND_BUFFER_USAGE_COMPUTE || std::strncmp(tensor->name, "cache", 5) == 0;
  if (!is_state && !tensor->view_src && terms_of(*tensor)) buffer->buft = weights_type(buffer->buft->device);
  return GGML_STATUS_SUCCESS;
}

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, std::size_t bytes) {
  void *data = std::aligned_alloc(kAlignment, GGML_PAD(bytes, kAlignment));
  if (!data) return nullptr;
  ggml_backend_buffer_i functions = borrowed_functions();
  functions.init_tensor = place_tensor;
  functions.free_buffer = [](ggml_backend_buffer_t buffer) { std::free(for_writing(buffer->context, 0, buffer->size)); };
  return ggml_backend_buffer_init(buffer_type(type->device), functions, data, bytes);
}

}  // namespace

ggml_backend_buffer_type_t buffer_type(ggml_backend_dev_t device) {
  static ggml_backend_buffer_type type = [device] {
    ggml_backend_buffer_type made = *weights_type(device);
    made.iface.is_host = [](ggml_backend_buffer_type_t) { return true; };
    return made;
  }();
  return &type;
}

ggml_backend_buffer_t borrow_buffer(ggml_backend_dev_t device, void *data, std::size_t bytes, std::size_t) {
  return ggml_backend_buffer_init(weights_type(device), borrowed_functions(), data, bytes);
}

bool is_ours(ggml_backend_buffer_type_t type) { return type->iface.get_name == type_name; }

bool is_lasting(const ggml_tensor &tensor) {
  return tensor.data && tensor.buffer && is_ours(tensor.buffer->buft) && !ggml_backend_buffer_is_host(tensor.buffer);
}

}  // namespace gg_ggml
