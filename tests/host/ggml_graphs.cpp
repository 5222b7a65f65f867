// Runs graphs that llama.cpp's own programs do not, through ggml's scheduler, on the backend in
// GGML_BACKEND_PATH. Prints each case's name, and "right" or "wrong".
#include <cmath>
#include <cstdio>
#include <future>
#include <random>
#include <vector>

#include "ggml-cpp.h"

namespace {

using Floats = std::vector<float>;

constexpr int kSide = 64;

Floats random_floats(std::size_t count) {
  thread_local std::mt19937 generator;
  Floats values(count);
  for (float &value : values) value = std::normal_distribution<float>()(generator);
  return values;
}

ggml_context_ptr new_context() { return ggml_context_ptr(ggml_init({1 << 20, nullptr, true})); }

ggml_backend_dev_t kernel() { return ggml_backend_dev_by_name("gemm"); }

struct Weights {
  Weights() {
    ggml_backend_buffer_set_usage(buffer.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    rewrite_from(0);
  }

  void rewrite_from(int row) {
    const std::size_t rows = kSide - row;
    std::vector<char> blocks(rows * tensor->nb[1]);
    ggml_quantize_chunk(tensor->type, random_floats(rows * kSide).data(), blocks.data(), 0, rows, kSide, nullptr);
    ggml_backend_tensor_set(tensor, blocks.data(), row * tensor->nb[1], blocks.size());
  }

  ggml_context_ptr context = new_context();
  ggml_tensor *tensor = ggml_new_tensor_2d(context.get(), GGML_TYPE_Q4_0, kSide, kSide);
  ggml_backend_buffer_ptr buffer{
      ggml_backend_alloc_ctx_tensors_from_buft(context.get(), ggml_backend_dev_buffer_type(kernel()))};
};

// Rounding the input to eight bits costs about 0.6%.
bool is_right(const ggml_tensor &product, const ggml_tensor &blocks) {
  const ggml_tensor &input = *product.src[1];
  Floats weights(kSide * kSide);
  ggml_get_type_traits(GGML_TYPE_Q4_0)->to_float(blocks.data, weights.data(), weights.size());
  double error = 0, size = 0;
  for (int row = 0; row < ggml_nrows(&input); ++row) {
    const std::size_t offset = row % input.ne[1] * input.nb[1] + row / input.ne[1] * input.nb[2];
    for (int column = 0; column < kSide; ++column) {
      double sum = 0;
      for (int term = 0; term < kSide; ++term) {
        const char *value = static_cast<const char *>(input.data) + offset + term * input.nb[0];
        sum += weights[column * kSide + term] * *reinterpret_cast<const float *>(value);
      }
      error += std::pow(static_cast<const float *>(product.data)[row * kSide + column] - sum, 2);
      size += sum * sum;
    }
  }
  return std::sqrt(error / size) < 0.02;
}

// Products of an input of 64 x 4 x 2 floats, which never changes.
class Graph {
 public:
  Graph() {
    ggml_set_input(input);
    ggml_set_output(input);
    ggml_backend_t both[] = {kernel_.get(), cpu_.get()};
    scheduler_.reset(ggml_backend_sched_new(both, nullptr, 2, GGML_DEFAULT_GRAPH_SIZE, false, true));
  }

  void add(ggml_tensor *node) {
    ggml_set_output(node);
    ggml_build_forward_expand(graph_, node);
  }

  ggml_tensor *multiply(const Weights &weights, ggml_tensor *by) {
    ggml_tensor *product = ggml_mul_mat(context.get(), weights.tensor, by);
    add(product);
    products_.emplace_back(product, weights.tensor);
    return product;
  }

  bool runs_right() {
    if (!input->data) ggml_backend_sched_alloc_graph(scheduler_.get(), graph_);
    static const Floats values = random_floats(ggml_nelements(input));
    ggml_backend_tensor_set(input, values.data(), 0, ggml_nbytes(input));
    bool right = ggml_backend_sched_graph_compute(scheduler_.get(), graph_) == GGML_STATUS_SUCCESS;
    for (const auto &[product, weights] : products_) right &= is_right(*product, *weights);
    return right;
  }

  ggml_context_ptr context = new_context();
  ggml_tensor *input = ggml_new_tensor_3d(context.get(), GGML_TYPE_F32, kSide, 4, 2);

 private:
  ggml_cgraph *graph_ = ggml_new_graph(context.get());
  // Each with its weights, since the scheduler may give a product a passing copy of them.
  std::vector<std::pair<ggml_tensor *, ggml_tensor *>> products_;
  ggml_backend_ptr kernel_{ggml_backend_dev_init(kernel(), nullptr)};
  ggml_backend_ptr cpu_{ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr)};
  ggml_backend_sched_ptr scheduler_;
};

// Two products of a view of the input, whose steps are given in rows.
bool view_runs_right(int rows, int step, int batches, int batch_step) {
  Weights first, second;
  Graph graph;
  const std::size_t row = graph.input->nb[1];
  ggml_tensor *view = ggml_view_3d(graph.context.get(), graph.input, kSide, rows, batches, step * row, batch_step * row, 0);
  graph.multiply(first, view);
  graph.multiply(second, view);
  return graph.runs_right();
}

bool shared_input_runs_right(const Weights &first, const Weights &second) {
  Graph graph;
  graph.multiply(first, graph.input);
  graph.multiply(second, graph.input);
  return graph.runs_right();
}

// A second tensor holds some of the weights' first rows, and then their last row changes.
bool stays_right_around_a_part() {
  Weights whole;
  Graph graph, other;
  graph.multiply(whole, graph.input);
  const bool was_right = graph.runs_right();
  ggml_tensor *part = ggml_new_tensor_2d(other.context.get(), GGML_TYPE_Q4_0, kSide, 16);
  ggml_backend_tensor_alloc(whole.buffer.get(), part, static_cast<char *>(whole.tensor->data) + ggml_nbytes(part));
  other.add(ggml_mul_mat(other.context.get(), part, other.input));
  other.runs_right();
  whole.rewrite_from(kSide - 1);
  return was_right && graph.runs_right();
}

// One input with outliers meets weights of each type. Returns the products end to end.
Floats products_of_all_types(ggml_backend_dev_t device) {
  constexpr int kTerms = 512, kRows = 3;
  std::mt19937 generator;
  const auto fill = [&](ggml_tensor *tensor) {
    Floats values(ggml_nelements(tensor));
    for (float &value : values) value = std::normal_distribution<float>()(generator) * (generator() % 99 ? 1 : 30);
    ggml_quantize_chunk(tensor->type, values.data(), tensor->data, 0, tensor->ne[1], kTerms, nullptr);
  };
  const ggml_context_ptr context = new_context();
  ggml_cgraph *graph = ggml_new_graph(context.get());
  std::vector<ggml_tensor *> weights, products;
  for (const ggml_type type : {GGML_TYPE_Q4_0, GGML_TYPE_Q4_1, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_Q8_0,
                               GGML_TYPE_Q4_K, GGML_TYPE_Q5_K, GGML_TYPE_Q6_K}) {
    weights.push_back(ggml_new_tensor_2d(context.get(), type, kTerms, kSide));
  }
  const ggml_backend_buffer_ptr buffer(
      ggml_backend_alloc_ctx_tensors_from_buft(context.get(), ggml_backend_dev_buffer_type(device)));
  ggml_backend_buffer_set_usage(buffer.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  ggml_tensor *input = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, kTerms, kRows);
  ggml_set_input(input);
  for (ggml_tensor *each : weights) {
    fill(each);
    ggml_set_output(products.emplace_back(ggml_mul_mat(context.get(), each, input)));
    ggml_build_forward_expand(graph, products.back());
  }
  const ggml_backend_ptr first(ggml_backend_dev_init(device, nullptr));
  const ggml_backend_ptr cpu(ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr));
  ggml_backend_t both[] = {first.get(), cpu.get()};
  const ggml_backend_sched_ptr scheduler(ggml_backend_sched_new(both, nullptr, 2, GGML_DEFAULT_GRAPH_SIZE, false, true));
  ggml_backend_sched_alloc_graph(scheduler.get(), graph);
  fill(input);
  ggml_backend_sched_graph_compute(scheduler.get(), graph);
  Floats all(products.size() * kRows * kSide);
  for (std::size_t index = 0; index < products.size(); ++index) {
    ggml_backend_tensor_get(products[index], &all[index * kRows * kSide], 0, ggml_nbytes(products[index]));
  }
  return all;
}

// Only the order of the sums may differ.
bool agrees_with_the_cpu() {
  const Floats ours = products_of_all_types(kernel());
  const Floats theirs = products_of_all_types(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU));
  double error = 0, size = 0;
  for (std::size_t at = 0; at < ours.size(); ++at) {
    error += std::pow(ours[at] - theirs[at], 2);
    size += std::pow(theirs[at], 2);
  }
  return std::sqrt(error / size) < 1e-6;
}

void report(const char *name, bool right) { std::printf("%s: %s\n", name, right ? "right" : "wrong"); }

}  // namespace

int main() {
  ggml_backend_load_all();
  report("every type, as on the CPU", agrees_with_the_cpu());
  report("a batch", view_runs_right(4, 1, 2, 4));
  report("every second row", view_runs_right(4, 2, 1, 8));
  report("a batch with gaps", view_runs_right(2, 1, 2, 4));
  report("a batch of single rows", view_runs_right(1, 2, 4, 1));
  for (int round = 0; round < 2; ++round) report("weights where others were", shared_input_runs_right({}, {}));

  Weights first, second;
  const auto shared = [&] { return shared_input_runs_right(first, second); };
  std::future<bool> beside = std::async(std::launch::async, shared);
  report("two threads", shared() && beside.get());

  Graph alone, chain, later;
  alone.multiply(first, alone.input);
  chain.multiply(second, chain.multiply(first, chain.input));
  later.multiply(second, later.input);
  report("separate graphs", alone.runs_right() && chain.runs_right() && later.runs_right() && shared());
  // The first weights now take the second along, whose early result suits neither case below.
  report("a product of a product", chain.runs_right());
  second.rewrite_from(kSide - 1);
  report("a rewritten row", chain.runs_right() && later.runs_right());
  report("a rewritten row after a part", stays_right_around_a_part());
}
