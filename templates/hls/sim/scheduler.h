// Runs the processes of a dataflow region side by side, each until a stream blocks it.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

#include "fiber.h"

// For code that runs once in a call. Optimising it for speed would only slow the build.
#define GG_COLD __attribute__((cold, noinline))

namespace gg_sim {

enum class Depths {
  kDeclared,   // as in hardware, so that a deadlock shows
  kDeep,       // larger, for fewer switches between processes
  kUnbounded,  // and each process runs to its end in call order, as in Vitis's C simulation
};

struct Process {
  explicit Process(void (*entry)(), size_t stack_bytes) : fiber(entry, stack_bytes) {}
  virtual ~Process() = default;
  virtual void run() = 0;

  Fiber fiber;
  std::string name;
  Channel *blocked_on = nullptr;
  Process *next_ready = nullptr;
  uint64_t cycle = Clock::get().now;
};

// A stream's place in the network. The writer is the earlier call.
struct Link {
  std::string name;
  Channel *channel;
  Process *writer, *reader;
};

class Scheduler final : public Runtime {
 public:
  Depths depths = Depths::kDeclared;
  size_t stack_bytes = 0;
  // Called for each stream before the region runs, to set a watcher on it.
  void (*on_stream)(const std::string &name, Channel &channel) = nullptr;
  // Called with what went wrong. Without it, a failure ends the program.
  void (*on_failure)(const std::string &message) = nullptr;

  static Scheduler &get() {
    static Scheduler scheduler;
    return scheduler;
  }

  // Adds a process, given its function's name and the text of its arguments. The region runs when
  // its first stream goes out of scope.
  template <typename... Parameters, typename... Arguments>
  GG_COLD void start(const char *name, const char *text, void (*function)(Parameters...),
                     Arguments &&...arguments) {
    const auto body = bind(function, Held<Parameters>{arguments}...);
    struct Bound final : Process {
      Bound(decltype(body) &bound, size_t bytes) : Process(enter, bytes), call(bound) {}
      void run() override { call(); }
      decltype(body) call;
    };
    add(new Bound(body, stack_bytes), name);
    for (const Streams &streams : {streams_in(arguments)...}) connect(streams, text);
  }

  // Adds the processes of a region within the region. Its function runs on a stack of its own, and
  // is held there at its end, so that its streams last until the outer region has run.
  GG_COLD void nest(std::function<void()> function) {
    struct Region final : Process {
      Region(std::function<void()> &body, size_t bytes) : Process(enter, bytes), call(body) {}
      void run() override { call(); }
      std::function<void()> call;
    };
    regions_.push_back(new Region(function, stack_bytes));
    resume(regions_.back());
  }

 private:
  static constexpr size_t kDeepBytes = 16 << 10;

  // A copy of a value parameter, or the reference of a reference parameter.
  template <typename T>
  struct Held {
    T value;
  };

  template <typename Function, typename... Holds>
  static auto bind(Function function, Holds... held) {
    return [=] { function(held.value...); };
  }

  // The streams in one argument. Streams add no member to a Channel.
  struct Streams {
    Channel *first;
    size_t count;
    size_t extents[2];  // 0 where the array has no such dimension
  };

  template <typename T>
  static Streams streams_in(T &argument) {
    return {as_channel(&argument), 1, {0, 0}};
  }

  template <typename T, size_t Count>
  static Streams streams_in(T (&array)[Count]) {
    static_assert(sizeof(std::remove_all_extents_t<T>) == sizeof(Channel),
                  "only streams may be passed in arrays");
    static_assert(std::rank<T>::value < 2, "an argument has at most two dimensions");
    return {streams_in(array[0]).first, sizeof array / sizeof(Channel), {Count, std::extent<T>::value}};
  }

  static Channel *as_channel(Channel *stream) { return stream; }
  static Channel *as_channel(void *) { return nullptr; }

  GG_COLD void add(Process *process, const char *name) {
    current() = this;
    process->name = name;
    processes_.push_back(process);
    make_ready(process);
  }

  // Takes the next argument's name from `text`, for its streams.
  GG_COLD void connect(const Streams &streams, const char *&text) {
    const char *argument = text;
    const int length = int(std::strcspn(text, ","));
    text += length + std::strspn(text + length, ", ");
    if (!streams.first) return;
    // An index may be a loop's variable, but the elements of an array are first used in order.
    std::string label(argument, std::strcspn(argument, "[,"));
    if (int(label.size()) < length && !streams.first->link) {
      label += "[" + std::to_string(elements_seen_[label]++) + "]";
    }
    for (size_t i = 0; i < streams.count; ++i) {
      Channel &channel = streams.first[i];
      if (channel.link) {
        channel.link->reader = processes_.back();
        continue;
      }
      const size_t inner = streams.extents[1];
      const char *format = inner ? "%s[%zu][%zu]" : streams.extents[0] ? "%s[%zu]" : "%s";
      char name[96];
      std::snprintf(name, sizeof name, format, label.c_str(), inner ? i / inner : i,
                    inner ? i % inner : 0);
      channel.link = new Link{name, &channel, processes_.back(), nullptr};
      links_.push_back(channel.link);
      if (depths == Depths::kDeclared) {
        channel.limit = channel.depth;
        channel.places = new Places(channel.depth);
      }
      if (depths == Depths::kDeep) channel.limit = channel.depth + kDeepBytes / channel.word_bytes;
      if (on_stream) on_stream(name, channel);
    }
  }

  void make_ready(Process *process) {
    process->next_ready = nullptr;
    (first_ready_ ? last_ready_->next_ready : first_ready_) = process;
    last_ready_ = process;
  }

  void resume(Process *region) {
    running_ = region;
    main_.switch_to(region->fiber);
    running_ = nullptr;
  }

  static void enter() {
    Scheduler &self = get();
    Fiber::arrived(self.main_);
    self.running_->run();
    self.running_->fiber.switch_to(self.main_);
  }

  void wait(Channel &channel) override {
    if (depths == Depths::kUnbounded) {
      fail("in call order, stream %s is read while empty", channel.link->name.c_str());
    }
    channel.waiting = running_;
    running_->blocked_on = &channel;
    running_->fiber.switch_to(main_);
  }

  void wake(Channel &channel) override {
    channel.waiting->blocked_on = nullptr;
    make_ready(channel.waiting);
    channel.waiting = nullptr;
  }

  bool is_in_call_order() const override { return depths == Depths::kUnbounded; }

  GG_COLD void abandon(const char *message) override {
    if (!running_) return;
    failure_ = running_->name + ": " + message;
    running_->fiber.switch_to(main_);
  }

  void close(Channel &) override {
    if (processes_.empty()) return;
    if (running_) return running_->fiber.switch_to(main_);  // the end of a nested region
    failure_.clear();
    Clock &clock = Clock::get();
    while (first_ready_ && failure_.empty()) {
      running_ = first_ready_;
      first_ready_ = running_->next_ready;
      clock.now = running_->cycle;
      main_.switch_to(running_->fiber);
      clock.reach(running_->cycle = clock.now);
    }
    clock.now = clock.horizon;
    running_ = first_ready_ = nullptr;
    if (failure_.empty()) failure_ = describe_stuck_streams();
    for (Link *link : links_) delete link;
    for (Process *process : processes_) delete process;
    links_.clear();
    processes_.clear();
    elements_seen_.clear();
    for (Process *region : regions_) {
      resume(region);
      delete region;
    }
    regions_.clear();
    if (failure_.empty()) return;
    if (on_failure) return on_failure(failure_);
    std::fprintf(stderr, "FAIL: %s\n", failure_.c_str());
    std::exit(1);
  }

  // Once no process can run: the streams that hold one up, or else those with words left over.
  GG_COLD std::string describe_stuck_streams() const {
    std::string full, empty, unread;
    size_t full_count = 0, empty_count = 0, unread_count = 0;
    for (const Link *link : links_) {
      const Channel &channel = *link->channel;
      const char *name = link->name.c_str();
      if (!channel.waiting) {
        if (channel.size() == 0) continue;
        list(unread, unread_count, "stream %s from %s is left with %zu unread words", name,
             link->writer->name.c_str(), channel.size());
      } else if (channel.size() == 0) {
        list(empty, empty_count, "stream %s is empty: %s waits for %s", name,
             channel.waiting->name.c_str(), state_of(link->writer).c_str());
      } else {
        list(full, full_count, "stream %s is full at %zu words: %s waits for %s", name,
             channel.size(), channel.waiting->name.c_str(), state_of(link->reader).c_str());
      }
    }
    if (full_count + empty_count == 0) return unread.empty() ? "" : "data is left over" + unread;
    return "deadlock, with " + std::to_string(full_count) + " streams full and " +
           std::to_string(empty_count) + " empty" + full + empty;
  }

  GG_COLD static std::string state_of(const Process *process) {
    if (!process) return "nobody";
    if (!process->blocked_on) return process->name + ", which has ended";
    return process->name + ", which is stuck on " + process->blocked_on->link->name;
  }

  // Adds a line to a list, of which only the head is worth reading.
  template <typename... Values>
  GG_COLD static void list(std::string &lines, size_t &count, const char *format, Values... values) {
    constexpr size_t kListed = 12;
    char line[256];
    std::snprintf(line, sizeof line, format, values...);
    if (++count <= kListed) lines.append("\n  ").append(line);
    if (count == kListed + 1) lines.append("\n  ...");
  }

  Fiber main_;
  std::vector<Process *> processes_, regions_;
  std::map<std::string, size_t> elements_seen_;  // of each array of streams
  std::vector<Link *> links_;
  Process *running_ = nullptr, *first_ready_ = nullptr, *last_ready_ = nullptr;
  std::string failure_;
};

}  // namespace gg_sim
