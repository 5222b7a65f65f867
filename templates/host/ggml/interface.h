// ggml's interface for backends. It is private, so its headers come from the user's llama.cpp.
#pragma once

#include "ggml-backend-impl.h"

#if GGML_BACKEND_API_VERSION != 2
#error "this backend is written for version 2 of ggml's backend interface, but LLAMA_CPP has another"
#endif

namespace gg_ggml {

// What the running ggml has otherwise than those headers do, or null. ggml changes its structures
// more often than the interface's number.
const char *interface_mismatch();

}  // namespace gg_ggml
