// Runs calls of a generated kernel from a file, and writes their outcomes to another.
//
//   harness CALLS OUTCOMES TRACE
//
// Both files hold 64-bit numbers, and blobs, which are a length and then its bytes. wire.py writes
// the one and reads the other.
//
// The build defines GG_TOP, the kernel function; GG_KERNEL, its namespace; and GG_DISTANCE.
#include <utility>

#include "sim/concurrent.cpp"
#include "kernel/top.cpp"
#include "monitor.h"

namespace gg_sim {
namespace {

class File {
 public:
  File(const char *path, const char *mode) : file_(std::fopen(path, mode)) { check(file_); }
  ~File() { check(std::fclose(file_) == 0); }

  uint64_t number() {
    uint64_t value;
    check(std::fread(&value, sizeof value, 1, file_) == 1);
    return value;
  }

  template <typename T>
  std::vector<T> blob() {
    std::vector<T> items(number() / sizeof(T));
    check(items.empty() || std::fread(items.data(), sizeof(T) * items.size(), 1, file_) == 1);
    return items;
  }

  template <typename Items>
  void write_blob(const Items &items) {
    const uint64_t bytes = items.size() * sizeof items[0];
    check(std::fwrite(&bytes, sizeof bytes, 1, file_) == 1);
    check(bytes == 0 || std::fwrite(items.data(), bytes, 1, file_) == 1);
    check(std::fflush(file_) == 0);
  }

 private:
  static void check(bool ok) {
    if (ok) return;
    std::perror("cannot use the simulation's files");
    std::exit(kFileError);
  }

  static constexpr int kFileError = 3;
  std::FILE *file_;
};

struct Pointer {
  void load(File &file) {
    name = file.blob<char>();
    memory.name = name.data();
    memory.max_burst = file.number();
    memory.max_outstanding = file.number();
    start = file.number();
    words = file.blob<kernel::Word>();
    for (const char flag : file.blob<char>()) allowed.push_back(flag);
    memory.allowed = &allowed;
  }

  std::vector<char> name;
  std::vector<kernel::Word> words;
  std::vector<bool> allowed;
  size_t start = 0;
  Memory memory;
};

// Converts to whichever type the kernel takes in its place.
struct Argument {
  operator uint32_t() const { return uint32_t(value); }
  operator kernel::Port() { return {pointer.words.data() + pointer.start, pointer.memory}; }

  uint64_t value = 0;
  Pointer pointer;
};

template <typename... Parameters>
constexpr size_t count_parameters(void (*)(Parameters...)) {
  return sizeof...(Parameters);
}

constexpr size_t kArguments = count_parameters(::GG_TOP);
constexpr size_t kArgumentC = 2;

template <size_t... Index>
void call_kernel(Argument *arguments, std::index_sequence<Index...>) {
  ::GG_TOP(arguments[Index]...);
}

std::string failure;

void run_call(File &calls, File &outcomes, bool tracing) {
  Scheduler &scheduler = Scheduler::get();
  scheduler.depths = Depths(calls.number());
  monitor = Monitor(calls.number(), tracing);
  Argument arguments[kArguments];
  for (Argument &argument : arguments) {
    const bool is_pointer = calls.number();
    if (is_pointer) {
      argument.pointer.load(calls);
    } else {
      argument.value = calls.number();
    }
  }

  failure.clear();
  scheduler.on_stream = watch_stream;
  scheduler.on_failure = [](const std::string &message) { failure = message; };
  call_kernel(arguments, std::make_index_sequence<kArguments>());
  for (const Argument &argument : arguments) {
    const Memory &memory = argument.pointer.memory;
    if (failure.empty() && !memory.is_idle()) {
      failure.append("the kernel returned with a burst unfinished on ").append(memory.name);
    }
  }

  outcomes.write_blob(failure);
  outcomes.write_blob(arguments[kArgumentC].pointer.words);
  outcomes.write_blob(std::vector<uint64_t>{monitor.cycle - monitor.bubbles, monitor.bubbles});
  for (const auto &trace : monitor.traces) outcomes.write_blob(trace);
}

}  // namespace
}  // namespace gg_sim

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  gg_sim::File calls(argv[1], "rb"), outcomes(argv[2], "wb");
  for (uint64_t left = calls.number(); left > 0; --left) {
    gg_sim::run_call(calls, outcomes, argv[3][0] == '1');
  }
}
