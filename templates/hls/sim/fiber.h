// A function on a stack of its own, which can be left and resumed without a system call.
#pragma once

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "runtime.h"

#if defined(_FORTIFY_SOURCE) && _FORTIFY_SOURCE > 0
#error "a fortified longjmp refuses to change stacks; compile with -U_FORTIFY_SOURCE"
#endif

#if defined(__SANITIZE_ADDRESS__)
#define GG_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define GG_ASAN
#endif
#endif
#ifdef GG_ASAN
#include <sanitizer/common_interface_defs.h>
#endif

namespace gg_sim {

class Fiber {
 public:
  // The stack that the program started on.
  Fiber() = default;

  // `entry` must call `arrived` first, and never return. Untouched stack costs no memory.
  Fiber(void (*entry)(), size_t stack_bytes) : entry_(entry), stack_bytes_(stack_bytes) {
    mapping_ = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    // The guard also keeps neighbouring stacks from merging into huge pages.
    if (mapping_ == MAP_FAILED || mprotect(mapping_, kGuardBytes, PROT_NONE) != 0) out_of_memory();
    stack_ = mapping_;
  }

  Fiber(const Fiber &) = delete;
  Fiber &operator=(const Fiber &) = delete;

  ~Fiber() {
    if (mapping_) munmap(mapping_, stack_bytes_);
  }

  // Leaves this fiber, which is the running one, until another switches back to it.
  __attribute__((noinline)) void switch_to(Fiber &next) {
    if (_setjmp(resume_) == 0) next.enter();
    arrived(next);
  }

  // Tells AddressSanitizer that the stack has changed, and learns where the last one is.
  static void arrived(Fiber &from) {
#ifdef GG_ASAN
    __sanitizer_finish_switch_fiber(nullptr, &from.stack_, &from.stack_bytes_);
#else
    (void)from;
#endif
  }

 private:
  static constexpr size_t kGuardBytes = 64 << 10;

  __attribute__((noinline)) void enter() {
#ifdef GG_ASAN
    static void *fake_stack;
    __sanitizer_start_switch_fiber(&fake_stack, stack_, stack_bytes_);
#endif
    if (!entry_) _longjmp(resume_, 1);
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = mapping_;
    context.uc_stack.ss_size = stack_bytes_;
    context.uc_link = nullptr;
    makecontext(&context, entry_, 0);
    entry_ = nullptr;
    setcontext(&context);
  }

  void (*entry_)() = nullptr;  // until it has started
  void *mapping_ = nullptr;
  const void *stack_ = nullptr;
  size_t stack_bytes_ = 0;
  jmp_buf resume_;
};

}  // namespace gg_sim
