// One unit's calls as a single launch, where the kernel and the platform run programs.
#pragma once

#include "panel.h"

namespace gg_host {

class Program {
 public:
  void release() { table_.release(); }

  // What the platform must start, so that the calls run in their order. Where the banks have no
  // room for a table, that is the calls themselves.
  std::vector<Call> launches(Platform &platform, unsigned unit, const std::vector<Call> &calls);
  // Once those have ended, throws Error if any of the calls failed.
  void check_report(unsigned unit);

 private:
  Panel table_;
  char *pages_ = nullptr;
  std::uint32_t records_ = 0;  // of the last launch
};

}  // namespace gg_host
