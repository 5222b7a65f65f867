// Runs the graphs of one of llama.cpp's contexts.
//
// llama.cpp puts work for the CPU between products that share an input, such as the rotation of Q
// before K and V. So the first of them takes the others along, whose results then wait here.
#pragma once

#include "store.h"

namespace gg_ggml {

class Stream {
 public:
  Stream();
  Stream(const Stream &) = delete;
  ~Stream() { ggml_backend_free(cpu_); }

  // Sees each of a graph's parts before any runs. Uploads their weights, and notes which share an input.
  void prepare(ggml_cgraph &graph);
  ggml_status compute(ggml_cgraph &graph);

  int cpu_threads = GGML_DEFAULT_N_THREADS;

 private:
  struct Early {
    std::weak_ptr<Held> weights;
    std::vector<float> result;
  };

  void multiply(ggml_tensor &product);
  bool suits_kernel(const Held &weights, std::size_t n) const;
  bool take_early(const std::shared_ptr<Held> &weights, ggml_tensor &product);
  bool run_on_kernel(const std::vector<std::shared_ptr<Held>> &group, ggml_tensor &product);
  void run_on_cpu(ggml_tensor &product);

  bool is_verbose_;
  double min_work_ = 0;
  ggml_backend_t cpu_ = nullptr;
  // The last product that `prepare` saw.
  const ggml_tensor *last_input_ = nullptr;
  std::weak_ptr<Held> last_weights_;
  // Results that were computed ahead, and the values that they were computed from.
  std::vector<Early> early_;
  std::vector<char> early_input_;
};

}  // namespace gg_ggml
