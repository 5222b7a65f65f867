#include "store.h"

#include <algorithm>
#include <cstdio>

#include "buffers.h"
#include "packing.h"

namespace gg_ggml {
namespace {

using Lock = std::lock_guard<std::recursive_mutex>;

std::size_t bytes_of(const Held &held) { return ggml_row_size(held.type, held.k) * held.m; }

struct Tally {
  void add(std::size_t more) { ++tensors, bytes += more; }

  std::string text() const {
    char line[80];
    std::snprintf(line, sizeof line, "%.1f MB in %zu tensor%s", bytes / 1e6, tensors, tensors == 1 ? "" : "s");
    return line;
  }

  std::size_t tensors = 0, bytes = 0;
};

}  // namespace

void say(const std::string &line) { std::fprintf(stderr, "%s: %s\n", gg_host::kName, line.c_str()); }

Store &Store::instance() {
  static Store &store = *new Store;
  return store;
}

gg_host::Device *Store::device() {
  const Lock lock(turn_);
  if (!has_tried_device_) {
    has_tried_device_ = true;
    try {
      device_ = std::make_unique<gg_host::Device>();
    } catch (const std::exception &error) {
      say(std::string("the device cannot be used, so the CPU computes every product: ") + error.what());
    }
  }
  return device_.get();
}

std::shared_ptr<Held> Store::upload(const ggml_tensor &weights) {
  if (!device()) throw gg_host::Error("there is no device");
  const auto held = std::make_shared<Held>(Held{weights.type, weights.ne[0], weights.ne[1], {}, {}, {}});
  const auto pack = [&](const gg_host::Args &args, std::size_t first, char *panel) {
    pack_weights(args, weights, first, panel);
  };
  try {
    held->packed = device_->upload(pack, terms_of(weights), weights.ne[1]);
  } catch (const gg_host::OutOfMemory &) {
    held->refusal = "the banks are full";
  } catch (const Unfit &error) {
    held->refusal = error.what();
  }
  return held;
}

std::shared_ptr<Held> Store::hold(const ggml_tensor &weights) {
  const Lock lock(turn_);
  if (!is_lasting(weights)) return upload(weights);
  const auto *data = static_cast<const char *>(weights.data);
  if (const auto found = held_.find(data); found != held_.end() && found->second->is_of(weights)) return found->second;
  has_news_ |= weights.buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
  std::shared_ptr<Held> held = upload(weights);
  forget(data, bytes_of(*held));
  return held_[data] = held;
}

void Store::forget(const void *first, std::size_t bytes) {
  const Lock lock(turn_);
  const auto *start = static_cast<const char *>(first);
  auto from = held_.lower_bound(start);
  if (from != held_.begin() && std::prev(from)->first + bytes_of(*std::prev(from)->second) > start) --from;
  held_.erase(from, held_.lower_bound(start + bytes));
}

// Links lead only to weights that were linked later, so they never form a ring.
void Store::link(const std::shared_ptr<Held> &before, const std::shared_ptr<Held> &after) {
  const Lock lock(turn_);
  if (before) before->next = after;
  after->next.reset();
}

std::vector<std::shared_ptr<Held>> Store::group_from(std::shared_ptr<Held> first) {
  const Lock lock(turn_);
  std::vector<std::shared_ptr<Held>> group;
  for (auto held = first; held && held->k == first->k; held = held->next.lock()) group.push_back(held);
  return group;
}

void Store::note_offer(const ggml_tensor &weights, const std::string &refusal) {
  const Lock lock(turn_);
  offers_[weights.name] = {ggml_nbytes(&weights), refusal};
}

void Store::report_if_unused() {
  const Lock lock(turn_);
  const auto is_refused = [](const auto &offer) { return !offer.second.refusal.empty(); };
  if (offers_.empty() || !std::all_of(offers_.begin(), offers_.end(), is_refused)) return;
  has_news_ = true;
  report();
}

void Store::report() {
  const Lock lock(turn_);
  if (!has_news_) return;
  Tally on_kernel;
  std::map<std::string, Tally> on_cpu;
  for (const auto &[data, held] : held_) (held->packed ? on_kernel : on_cpu[held->refusal]).add(bytes_of(*held));
  for (const auto &[name, offer] : offers_) {
    if (!offer.refusal.empty()) on_cpu[offer.refusal].add(offer.bytes);
  }
  std::string line = "weights on the kernel: " + on_kernel.text() + "; on the CPU: " + (on_cpu.empty() ? "none" : "");
  const char *separator = "";
  for (const auto &[cause, tally] : on_cpu) {
    line += separator + tally.text() + " (" + cause + ")";
    separator = ", ";
  }
  if (line != last_report_) say(line);
  last_report_ = line;
  offers_.clear();
  has_news_ = false;
}

}  // namespace gg_ggml
