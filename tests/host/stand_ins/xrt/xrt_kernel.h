// A kernel that leaves the computing to the test. A start writes each argument to the file
// `UNIT.INDEX`, and takes C's buffer from `UNIT.result` if an earlier run led the test to write it.
// A wait writes its time limit to `UNIT.limit`. The test gives each argument's bank in `UNIT.groups`,
// and may give the registers in `UNIT.registers`. Start number N replaces that with `UNIT.registers.N`.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <map>

#include "xrt_bo.h"
#include "xrt_hw_context.h"

enum ert_cmd_state { ERT_CMD_STATE_COMPLETED, ERT_CMD_STATE_ERROR };

namespace xrt {

inline std::uint32_t word_of(const std::string &path, std::size_t index) {
  std::uint32_t word = 0;
  std::ifstream(path, std::ios::binary).seekg(4 * index).read(reinterpret_cast<char *>(&word), 4);
  return word;
}

struct kernel {
  kernel(const hw_context &, const std::string &name) : name(name) {}
  int group_id(int argument) const { return word_of(name + ".groups", argument); }
  std::uint32_t read_register(std::uint32_t offset) const { return word_of(name + ".registers", offset / 4); }

  std::string name;
};

class run {
 public:
  explicit run(const kernel &unit) : unit_(unit) {}

  void set_arg(int index, const bo &buffer) {
    if (buffer.group != unit_.group_id(index)) throw std::runtime_error("out of the port's reach");
    buffers_.emplace(index, buffer);
  }

  void set_arg(int index, std::uint32_t value) { scalars_[index] = value; }

  void start() {
    static int starts = 0;
    const std::string registers = unit_.name + ".registers";
    std::rename((registers + "." + std::to_string(++starts)).c_str(), registers.c_str());
    for (const auto &[index, value] : scalars_) file(index) << value;
    for (const auto &[index, buffer] : buffers_) {
      file(index).write(buffer.on_device->data(), buffer.size());
    }
    std::vector<char> &c = *buffers_.at(2).on_device;
    std::ifstream(unit_.name + ".result", std::ios::binary).read(c.data(), c.size());
    state_ = ERT_CMD_STATE_COMPLETED;
  }

  ert_cmd_state wait(const std::chrono::milliseconds &limit) const {
    std::ofstream(unit_.name + ".limit") << limit.count();
    return state_;
  }

 private:
  std::ofstream file(int index) const {
    return std::ofstream(unit_.name + "." + std::to_string(index), std::ios::binary);
  }

  kernel unit_;
  std::map<int, bo> buffers_;
  std::map<int, std::uint32_t> scalars_;
  ert_cmd_state state_ = ERT_CMD_STATE_ERROR;
};

}  // namespace xrt
