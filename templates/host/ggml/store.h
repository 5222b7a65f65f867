// The device and the weights on it, which all of a program's models and contexts share.
#pragma once

#include <map>

#include "../cpp/device.h"
#include "interface.h"

namespace gg_ggml {

// A tensor of weights that has been offered to the device.
struct Held {
  bool is_of(const ggml_tensor &tensor) const { return type == tensor.type && k == tensor.ne[0] && m == tensor.ne[1]; }

  ggml_type type;
  std::int64_t k, m;
  std::unique_ptr<gg_host::Weights> packed;  // null if the tensor stays on the CPU
  std::string refusal;                       // and then the cause
  std::weak_ptr<Held> next;                  // the weights that meet the same input after these
};

class Store {
 public:
  // It is never destroyed, since XRT may be gone by then.
  static Store &instance();

  // Opens the device at the first call. If that fails, one line says so, and this gives null.
  gg_host::Device *device();

  // Packs and uploads the tensor, unless that has been done. Throws if the device fails.
  std::shared_ptr<Held> hold(const ggml_tensor &weights);
  // Drops the weights that lie in memory which is about to be written or freed.
  void forget(const void *first, std::size_t bytes);

  // Notes that `after` is multiplied next, and by the same input as `before`, which may be null.
  void link(const std::shared_ptr<Held> &before, const std::shared_ptr<Held> &after);
  // Those weights, and all that follow them with the same input.
  std::vector<std::shared_ptr<Held>> group_from(std::shared_ptr<Held> first);

  // Counts weights that llama.cpp has offered while loading a model. Those with a `refusal` it keeps.
  void note_offer(const ggml_tensor &weights, const std::string &refusal);
  // Says where the weights are, if that has changed.
  void report();
  // With no weights of ours no graph will come, so this reports at once.
  void report_if_unused();

 private:
  struct Offer {
    std::size_t bytes;
    std::string refusal;
  };

  std::shared_ptr<Held> upload(const ggml_tensor &weights);

  std::recursive_mutex turn_;
  bool has_tried_device_ = false, has_news_ = false;
  std::unique_ptr<gg_host::Device> device_;
  std::map<const char *, std::shared_ptr<Held>> held_;  // by the address of their data; no two overlap
  std::map<std::string, Offer> offers_;                 // by name, since a model may be loaded twice
  std::string last_report_;
};

// Prints a line on standard error, after the kernel's name.
void say(const std::string &line);

}  // namespace gg_ggml
