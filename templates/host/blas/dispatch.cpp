#include "dispatch.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdio>

namespace gg_blas {
namespace {

using namespace gg_host;

constexpr double kByModel = -1;
// About how many multiply-accumulates the plain loop does in a second.
constexpr double kPlainLoopRate = 1e9;

struct Options {
  Options() {
    try {
      min_work = number_from_environment("MIN_WORK", kByModel, 1e19);
    } catch (const Error &error) {
      std::fprintf(stderr, "%s: %s; it is ignored\n", kName, error.what());
    }
  }

  bool verbose = is_verbose();
  double min_work = kByModel;
};

const Options &options() {
  static const Options once;
  return once;
}

std::atomic<bool> given_up{false}, forked{false};

void give_up(const char *cause) {
  if (given_up.exchange(true)) return;
  std::string line = cause;
  for (char &letter : line) letter = letter == '\n' ? ' ' : letter;
  std::fprintf(stderr, "%s: the device cannot be used, so your BLAS computes every product from here on: %s\n",
               kName, line.c_str());
}

// The device, or null. It is never destroyed, since XRT may be gone by then.
Device *device() {
  if (forked) {
    give_up("this process is a fork of the one that opened it");
    return nullptr;
  }
  static Device *const opened = []() -> Device * {
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    try {
      return new Device;
    } catch (const std::exception &error) {
      give_up(error.what());
      return nullptr;
    }
  }();
  return opened;
}

}  // namespace

// By the model, a product repays its launch and its transfers if all the multipliers need at least
// as long as those do. In a program with no BLAS, it is enough that the plain loop does.
bool suits_kernel(const Request &request, bool has_blas) {
  if (given_up) return false;
  const double n = request.n, k = request.width() * request.k, m = request.width() * request.m;
  if (options().min_work != kByModel) return n * k * m >= options().min_work;
  const double rate = kUnits * kPes * kLanes * kKWidth * kClockHz;
  const double computing = n * k * m / (has_blas ? rate : std::min(rate, kPlainLoopRate));
  return computing >= kLaunchSeconds + sizeof(Real) * (n * k + k * m + n * m) / kLinkBytesPerSecond;
}

Outcome run_on_kernel(const Request &request, const RealGemm &cpu) {
  Device *kernel = device();
  if (!kernel) return Outcome::kUntouched;
  for (const Range &rows : bands_of(request)) {
    Band band(request, rows);
    if (!kernel) {
      finish_on_cpu(band, band.whole(), cpu);
      continue;
    }
    try {
      kernel->multiply(band);
    } catch (const Unfinished &failure) {
      give_up(failure.what());
      kernel = nullptr;
      std::size_t left = 0;
      for (const Block &block : failure.blocks) left += block.rows.size * block.columns.size;
      if (rows.first == 0 && left == band.n * band.m) return Outcome::kUntouched;
      for (const Block &block : failure.blocks) finish_on_cpu(band, block, cpu);
    }
  }
  return kernel ? Outcome::kOnKernel : Outcome::kFinishedOnCpu;
}

void run_without_blas(const Request &request) {
  for (const Range &rows : bands_of(request)) {
    Band band(request, rows);
    finish_on_cpu(band, band.whole(), plain_gemm);
  }
}

void log_product(const char *routine, long long m, long long n, long long k, bool on_kernel) {
  if (!options().verbose) return;
  std::fprintf(stderr, "%s: %s %lld x %lld x %lld %s\n", kName, routine, m, n, k, on_kernel ? "kernel" : "cpu");
}

}  // namespace gg_blas
