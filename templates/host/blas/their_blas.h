// The BLAS that the program would use without this library.
#pragma once

#include <atomic>

namespace gg_blas {

// One routine of it.
class Theirs {
 public:
  constexpr explicit Theirs(const char *symbol) : symbol(symbol) {}

  // Null if no library that is loaded has the routine.
  template <typename Function>
  Function *as() {
    void *known = address_.load(std::memory_order_acquire);
    return reinterpret_cast<Function *>(known ? known : search());
  }

  const char *const symbol;

 private:
  void *search();

  std::atomic<void *> address_{nullptr};
  std::atomic<unsigned long long> loads_at_last_search_{0};
};

}  // namespace gg_blas
