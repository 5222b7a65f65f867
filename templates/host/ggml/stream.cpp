#include "stream.h"

#include <algorithm>
#include <limits>

#include "buffers.h"
#include "ggml-cpp.h"
#include "packing.h"

namespace gg_ggml {
namespace {

// Every other node that the backend is given is a view.
std::vector<ggml_tensor *> products_of(ggml_cgraph &graph) {
  std::vector<ggml_tensor *> products;
  for (int index = 0; index < ggml_graph_n_nodes(&graph); ++index) {
    ggml_tensor *node = ggml_graph_node(&graph, index);
    if (node->op == GGML_OP_MUL_MAT && (node->flags & GGML_TENSOR_FLAG_COMPUTE)) products.push_back(node);
  }
  return products;
}

float *floats_of(ggml_tensor &tensor) { return static_cast<float *>(tensor.data); }

}  // namespace

Stream::Stream() : is_verbose_(gg_host::is_verbose()) {
  try {
    min_work_ = gg_host::number_from_environment("MIN_WORK", 0, 1e19);
  } catch (const gg_host::Error &error) {
    say(std::string(error.what()) + "; it is ignored");
  }
}

void Stream::prepare(ggml_cgraph &graph) {
  Store &store = Store::instance();
  try {
    for (const ggml_tensor *product : products_of(graph)) {
      if (!is_lasting(*product->src[0])) continue;
      const std::shared_ptr<Held> weights = store.hold(*product->src[0]);
      store.link(product->src[1] == last_input_ ? last_weights_.lock() : nullptr, weights);
      last_input_ = product->src[1];
      last_weights_ = weights;
    }
  } catch (const std::exception &) {
    // Nothing can fail a graph from here. `compute` will meet the same failure.
  }
}

ggml_status Stream::compute(ggml_cgraph &graph) {
  const std::vector<ggml_tensor *> products = products_of(graph);
  try {
    Store::instance().report();
    for (ggml_tensor *product : products) {
      if (!ggml_is_empty(product)) multiply(*product);
    }
    return GGML_STATUS_SUCCESS;
  } catch (const std::exception &error) {
    say(std::string("the graph has failed: ") + error.what());
    // A caller that ignores the status must not find numbers.
    for (ggml_tensor *product : products) {
      std::fill_n(floats_of(*product), ggml_nelements(product), std::numeric_limits<float>::quiet_NaN());
    }
    return GGML_STATUS_FAILED;
  }
}

bool Stream::suits_kernel(const Held &weights, std::size_t n) const {
  return weights.packed && 1.0 * n * weights.k * weights.m >= min_work_;
}

void Stream::multiply(ggml_tensor &product) {
  Store &store = Store::instance();
  const std::shared_ptr<Held> weights = store.hold(*product.src[0]);
  const std::size_t n = ggml_nrows(product.src[1]);
  bool on_kernel = take_early(weights, product);
  if (!on_kernel && suits_kernel(*weights, n)) {
    std::vector<std::shared_ptr<Held>> group;
    for (const auto &each : store.group_from(weights)) {
      if (suits_kernel(*each, n)) group.push_back(each);
    }
    on_kernel = run_on_kernel(group, product) || (group.size() > 1 && run_on_kernel({weights}, product));
  }
  if (!on_kernel) run_on_cpu(product);
  if (!is_verbose_) return;
  say(std::string(product.src[0]->name) + " " + ggml_type_name(weights->type) + " " + std::to_string(n) + " x " +
      std::to_string(weights->k) + " x " + std::to_string(weights->m) + (on_kernel ? " kernel" : " cpu"));
}

// The links between weights are only a guess, so a result counts only if the input is the same.
bool Stream::take_early(const std::shared_ptr<Held> &weights, ggml_tensor &product) {
  const ggml_tensor &input = *product.src[1];
  const auto found = std::find_if(early_.begin(), early_.end(),
                                  [&](const Early &early) { return early.weights.lock() == weights; });
  if (found == early_.end() || !ggml_is_contiguous(&input) || ggml_nbytes(&input) != early_input_.size() ||
      std::memcmp(input.data, early_input_.data(), early_input_.size()) != 0) {
    return false;
  }
  std::copy(found->result.begin(), found->result.end(), floats_of(product));
  early_.erase(found);
  return true;
}

// The group's first weights are the product's. Returns false if the banks have no room for A and C.
bool Stream::run_on_kernel(const std::vector<std::shared_ptr<Held>> &group, ggml_tensor &product) {
  const ggml_tensor &input = *product.src[1];
  const std::size_t n = ggml_nrows(&input), count = ggml_is_contiguous(&input) ? group.size() : 1;
  std::vector<Early> early(count - 1);
  std::vector<gg_host::Output> outputs = {{group[0]->packed.get(), floats_of(product), std::size_t(group[0]->m)}};
  for (std::size_t index = 1; index < count; ++index) {
    const Held &held = *group[index];
    early[index - 1] = {group[index], std::vector<float>(n * held.m)};
    outputs.push_back({held.packed.get(), early[index - 1].result.data(), std::size_t(held.m)});
  }
  // Weights share a packed A if they agree in its length and its rounding.
  std::map<std::pair<std::size_t, ggml_type>, std::size_t> forms;
  std::vector<gg_host::Packer> packers;
  for (std::size_t index = 0; index < count; ++index) {
    const ggml_type type = group[index]->type;
    const auto [form, is_new] = forms.insert({{group[index]->packed->k, input_type_of(type)}, packers.size()});
    outputs[index].input = form->second;
    if (!is_new) continue;
    packers.push_back([&input, type](const gg_host::Args &args, std::size_t first, char *panel) {
      pack_input(args, type, input, first, panel);
    });
  }
  try {
    Store::instance().device()->multiply(n, packers, outputs);
  } catch (const gg_host::OutOfMemory &) {
    return false;
  }
  if (!early.empty()) {
    early_ = std::move(early);
    early_input_.assign(row_of(input, 0), row_of(input, 0) + ggml_nbytes(&input));
  }
  return true;
}

// The CPU backend can read our buffers, though it would not choose to.
void Stream::run_on_cpu(ggml_tensor &product) {
  if (!cpu_) cpu_ = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr);
  if (!cpu_) throw gg_host::Error("ggml has no CPU backend");
  ggml_backend_reg_t registry = ggml_backend_dev_backend_reg(ggml_backend_get_device(cpu_));
  if (void *set_threads = ggml_backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads")) {
    reinterpret_cast<ggml_backend_set_n_threads_t>(set_threads)(cpu_, cpu_threads);
  }
  const ggml_context_ptr context(ggml_init({ggml_graph_overhead_custom(1, false), nullptr, true}));
  ggml_cgraph *graph = ggml_new_graph_custom(context.get(), 1, false);
  ggml_graph_add_node(graph, &product);
  if (ggml_backend_graph_compute(cpu_, graph) != GGML_STATUS_SUCCESS) throw gg_host::Error("the CPU backend failed");
}

}  // namespace gg_ggml
