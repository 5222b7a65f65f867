// Runs calls of a generated kernel, one after another, until its standard input ends.
//
//   harness MEMORY_FILE
//
// The build defines GG_TOP, the kernel function; GG_KERNEL, its namespace; GG_DISTANCE; and
// GG_SKEW_WORDS. GG_QUEUE is defined for a kernel that runs programs, and GG_WINDOWS for one with
// a window engine.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <new>
#include <utility>

#include "monitor.h"
#include "wire.h"

// After the monitor, which steps in between the feeders and the chains.
#include "sim/concurrent.cpp"
#undef prepare_a
#undef prepare_b

#ifdef GG_QUEUE
#include "kernel/records.h"
#include "kernel/top.h"

namespace gg_sim {
namespace {
bool begin_call();
void take_turns();
}  // namespace
}  // namespace gg_sim

#define run_network(...) (gg_sim::begin_call() ? run_network(__VA_ARGS__) : void())
#define read_mark(...) (gg_sim::take_turns(), read_mark(__VA_ARGS__))
#endif
#include "kernel/top.cpp"

namespace gg_sim {
namespace {

// The device's memory, which the caller changes and enlarges between calls.
class MemoryFile {
 public:
  explicit MemoryFile(const char *path) : file_(open(path, O_RDWR)) {
    wire::check(file_ >= 0, "cannot open the device's memory");
  }

  char *map() {
    struct stat status;
    wire::check(fstat(file_, &status) == 0, "cannot measure the device's memory");
    if (size_t(status.st_size) > size_) {
      if (bytes_) munmap(bytes_, size_);
      size_ = status.st_size;
      bytes_ = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
      wire::check(bytes_ != MAP_FAILED, "cannot map the device's memory");
    }
    return static_cast<char *>(bytes_);
  }

 private:
  int file_;
  void *bytes_ = nullptr;
  size_t size_ = 0;
};

// Converts to whichever type the kernel takes in its place.
class Argument {
 public:
  GG_COLD void read(char *device_memory) {
    const bool is_pointer = wire::read_number();
    if (!is_pointer) {
      value_ = wire::read_number();
      return;
    }
    name_ = wire::read_blob();
    memory.name = name_.c_str();
    memory.read_limits = {wire::read_number(), wire::read_number()};
    memory.write_limits = {wire::read_number(), wire::read_number()};
    words_ = reinterpret_cast<kernel::Word *>(device_memory);
    memory.origin = wire::read_number();
    memory.place = wire::read_number();
    memory.readable = wire::read_number();
    used_bytes_ = wire::read_blob();
    memory.used_bytes = reinterpret_cast<const uint8_t *>(used_bytes_.data());
    memory.words = used_bytes_.size();
  }

  operator uint32_t() const { return uint32_t(value_); }
  operator kernel::Port() { return {words_, memory}; }

  Memory memory;

 private:
  uint64_t value_ = 0;
  kernel::Word *words_ = nullptr;
  std::string name_, used_bytes_;
};

template <typename... Parameters>
constexpr size_t count_parameters(void (*)(Parameters...)) {
  return sizeof...(Parameters);
}

constexpr size_t kArguments = count_parameters(::GG_TOP);

template <size_t... Index>
void call_kernel(Argument *arguments, std::index_sequence<Index...>) {
  ::GG_TOP(arguments[Index]...);
}

std::string failure;

// The call or the program that is running.
struct Launch {
  GG_COLD void read_request() {
    is_program = wire::read_number();
    Scheduler::get().depths = Depths(wire::read_number());
    const uint64_t most_cycles = wire::read_number();
    monitor = Monitor(most_cycles, wire::read_number());
    for (Argument &argument : arguments) argument.read(device_memory);
  }

  char *device_memory;
  Argument arguments[kArguments];
  bool is_program = false;
  uint64_t earlier_cycles = 0, earlier_bubbles = 0;  // of a program's calls before this one
} *launch;

#ifdef GG_QUEUE
// Opens a record's elements to the kernel. After a failure, no further call runs.
bool begin_call() {
  if (!launch->is_program || !failure.empty()) return failure.empty();
  launch->earlier_cycles += monitor.cycle;
  launch->earlier_bubbles += monitor.bubbles;
  wire::write_number(wire::kBeginsCall);
  wire::flush();
  launch->read_request();
  return true;
}

// Lets the other units' processes run.
void take_turns() {
  wire::write_number(wire::kReadsMark);
  wire::flush();
  wire::read_number();
}
#endif

GG_COLD void run_call(char *device_memory) {
  Scheduler &scheduler = Scheduler::get();
  Launch running = {device_memory};
  launch = &running;
  running.read_request();
  auto &arguments = running.arguments;

  failure.clear();
  Clock::get() = Clock();
  scheduler.on_stream = watch_stream;
  scheduler.on_failure = [](const std::string &message) { failure = message; };
  call_kernel(arguments, std::make_index_sequence<kArguments>());
  for (const Argument &argument : arguments) {
    if (failure.empty() && !argument.memory.is_idle()) {
      failure.append("the kernel returned with a burst unfinished on ").append(argument.memory.name);
    }
  }

  wire::write_number(0);
  wire::write_blob(failure);
  const uint64_t bubbles = running.earlier_bubbles + monitor.bubbles;
  wire::write_number(running.earlier_cycles + monitor.cycle - bubbles);
  wire::write_number(bubbles);
  wire::write_number(scheduler.depths == Depths::kDeclared ? Clock::get().now : 0);
  for (const auto &trace : monitor.traces) wire::write_blob(trace);
  wire::flush();
}

}  // namespace
}  // namespace gg_sim

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  std::set_new_handler(gg_sim::out_of_memory);
  gg_sim::MemoryFile memory(argv[1]);
  while (gg_sim::wire::has_request()) gg_sim::run_call(memory.map());
}
