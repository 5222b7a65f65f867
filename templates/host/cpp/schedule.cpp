#include "schedule.h"

#include <algorithm>
#include <numeric>

#include "platform.h"

namespace gg_host {
namespace {

// The first wave's upload and the last one's download overlap with nothing. With this many waves
// they are a small part of the transfers.
constexpr std::size_t kWavesForOverlap = 16;
// A wave that is cut for the sake of overlap lasts at least as long as this many launches.
constexpr double kLaunchesPerWave = 50;
// Cutting K makes the kernel read and write C again, so K is cut only where it is this many times
// as long as a panel is wide.
constexpr std::size_t kLongK = 16;

constexpr std::size_t kRowGrain = std::lcm(kPes, 2), kColumnGrain = std::lcm(kLanes, 2);
constexpr std::size_t kTermGrain = std::lcm(kKWidth, 2);

std::size_t covering(std::size_t total, std::size_t size) { return (total + size - 1) / size; }
std::size_t rounded_up(std::size_t total, std::size_t size) { return covering(total, size) * size; }

// One dimension of the product, in pieces of equal size but for the last.
struct Axis {
  std::size_t length, grain, tile;
  std::size_t units = 1;   // that each take a piece in one wave
  std::size_t rounds = 1;  // of such pieces

  std::size_t piece() const {
    const std::size_t size = covering(length, units * rounds);
    // Whole tiles are the fastest, but among units an even share matters more.
    const bool in_tiles = units == 1 && size >= tile;
    return std::min(rounded_up(size, in_tiles ? std::lcm(tile, grain) : grain), length);
  }

  bool can_shrink() const { return piece() > grain; }

  void shrink() {
    for (const std::size_t before = piece(); piece() == before;) rounds += 1 + rounds / 8;
  }

  // A length of 0 has one empty piece.
  std::vector<Range> pieces() const {
    std::vector<Range> all = {{0, piece()}};
    while (all.back().end() < length) {
      all.push_back({all.back().end(), std::min(piece(), length - all.back().end())});
    }
    return all;
  }
};

// Shrinks the longer side of a panel of A or B.
void shrink_panel(Axis &lines, Axis &terms) {
  const bool cuts_k = kCutsK && terms.can_shrink();
  if (cuts_k && (terms.piece() > kLongK * lines.piece() || !lines.can_shrink())) return terms.shrink();
  if (lines.can_shrink()) return lines.shrink();
  throw OutOfMemory("the banks cannot hold the smallest panel, of " + std::to_string(lines.piece()) +
                    " x " + std::to_string(terms.piece()));
}

void fit(Axis &rows, Axis &terms, Axis &columns, std::uint32_t layout, double bank_bytes) {
  const auto exceeds = [bank_bytes](std::size_t bytes, double share) {
    return rounded_up(bytes, kPageBytes) > std::min(bank_bytes * share / 2, kLargestPanel);
  };
  for (;;) {
    const Args args = args_of(rows.piece(), terms.piece(), columns.piece(), layout);
    if (exceeds(c_bytes(&args), kCShare)) {
      const bool by_rows = rows.can_shrink() && (rows.piece() > columns.piece() || !columns.can_shrink());
      if (!by_rows && !columns.can_shrink()) throw OutOfMemory("the banks cannot hold the smallest block of C");
      (by_rows ? rows : columns).shrink();
    } else if (exceeds(a_bytes(&args), kAShare)) {
      shrink_panel(rows, terms);
    } else if (exceeds(b_bytes(&args) / kBPorts, kBShare)) {
      shrink_panel(columns, terms);
    } else {
      return;
    }
  }
}

// The two slots that one unit has for a matrix.
class SlotPair {
 public:
  // Turns to the other slot unless this one holds that part of the matrix, and tells if it did.
  bool turn_to(const Range &down, const Range &across) {
    if (turns_ > 0 && down.first == down_ && across.first == across_) return false;
    down_ = down.first;
    across_ = across.first;
    ++turns_;
    return true;
  }

  unsigned slot(unsigned unit) const { return 2 * unit + (turns_ - 1) % 2; }

 private:
  std::size_t turns_ = 0, down_ = 0, across_ = 0;
};

std::vector<Wave> waves_of(const Axis &rows, const Axis &terms, const Axis &columns, bool by_columns) {
  const std::vector<Range> own = (by_columns ? columns : rows).pieces();
  const std::vector<Range> shared = (by_columns ? rows : columns).pieces(), slices = terms.pieces();
  SlotPair a[kUnits], b[kUnits], c[kUnits];
  std::vector<Wave> waves;
  for (std::size_t first = 0; first < own.size(); first += kUnits) {
    for (const Range &passing : shared) {
      for (const Range &slice : slices) {
        Wave &wave = waves.emplace_back();
        for (unsigned unit = 0; unit < kUnits && first + unit < own.size(); ++unit) {
          const Block block = by_columns ? Block{passing, own[first + unit]} : Block{own[first + unit], passing};
          const unsigned a_owner = by_columns ? 0 : unit, b_owner = by_columns ? unit : 0;
          const bool packs_a = a[a_owner].turn_to(block.rows, slice);
          const bool packs_b = b[b_owner].turn_to(slice, block.columns);
          c[unit].turn_to(block.rows, block.columns);
          wave.push_back({unit, block, slice, a[a_owner].slot(a_owner), b[b_owner].slot(b_owner),
                          c[unit].slot(unit), packs_a, packs_b, slice.end() == terms.length});
        }
      }
    }
  }
  return waves;
}

}  // namespace

std::vector<Wave> schedule(std::size_t n, std::size_t k, std::size_t m, std::uint32_t layout,
                           double bank_bytes) {
  if (n == 0 || m == 0) return {};
  Axis rows = {n, kRowGrain, kTileN, kUnits}, columns = {m, kColumnGrain, kTileM, kUnits};
  Axis terms = {k, kTermGrain, kTermGrain};
  // Where both cuts take about as long, the units share the smaller operand.
  const double by_columns_seconds = call_seconds(n, k, columns.piece()) * (m >= n ? 0.98 : 1.02);
  const double by_rows_seconds = call_seconds(rows.piece(), k, m);
  const bool by_columns = by_columns_seconds <= by_rows_seconds;

  Axis &shared = by_columns ? rows : columns;
  const double long_waves = std::min(by_columns_seconds, by_rows_seconds) / (kLaunchesPerWave * kLaunchSeconds);
  const std::size_t most_waves = std::clamp<std::size_t>(shared.length / shared.tile, 1, kWavesForOverlap);
  shared.units = 1;
  shared.rounds = std::size_t(std::clamp<double>(long_waves, 1, most_waves));
  fit(rows, terms, columns, layout, bank_bytes);
  return waves_of(rows, terms, columns, by_columns);
}

std::size_t columns_per_unit(std::size_t m) { return Axis{m, kColumnGrain, kTileM, kUnits}.piece(); }

double call_seconds(std::size_t n, std::size_t k, std::size_t m) {
  const double steps = covering(k, kKWidth), tiles_n = covering(n, kTileN), tiles_m = covering(m, kTileM);
  const double array = steps * covering(n, kPes) * covering(m, kLanes);
  const double chain = steps * covering(n, kAWidth) * tiles_m;
  return std::max({array, chain, tiles_m * n * k / kARate, tiles_n * m * k / kBRate, 1.0 * n * m / kCRate}) / kClockHz;
}

std::uint32_t nearest_layout(bool a_transposed, bool b_transposed) {
  const std::uint32_t wanted = (a_transposed ? kATransposed : 0) | (b_transposed ? kBTransposed : 0);
  return *std::min_element(std::begin(kLayouts), std::end(kLayouts),
                           [wanted](auto one, auto other) { return (one ^ wanted) < (other ^ wanted); });
}

Args args_of(std::size_t n, std::size_t k, std::size_t m, std::uint32_t layout) {
  Args args;
  if (std::max({n, k, m}) > UINT32_MAX || !plan_call(&args, n, k, m, 1, layout)) {
    throw Error("the matrices are too large for the kernel's registers");
  }
  return args;
}

}  // namespace gg_host
