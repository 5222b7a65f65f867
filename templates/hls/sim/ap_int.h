// A stand-in for the little of AMD's ap_int.h that the kernel uses. Not for synthesis.
#pragma once

#include <cassert>
#include <cstdint>
#include <type_traits>

namespace gg_sim {

template <int Bits>
using Limb = std::conditional_t<(Bits <= 16), std::conditional_t<(Bits <= 8), uint8_t, uint16_t>,
                                std::conditional_t<(Bits <= 32), uint32_t, uint64_t>>;

// The least power of two of bytes that holds the bits.
constexpr int bytes_of(int bits) { return bits <= 8 ? 1 : 2 * bytes_of((bits + 1) / 2); }

// Up to 128 bits it converts to a plain integer, which does the arithmetic. A wider one only holds
// bits. Its size and alignment are those of AMD's.
template <int Bits, bool Signed>
class alignas(bytes_of(Bits)) SizedInteger {
  static_assert(0 < Bits && Bits <= 1024, "AMD's ap_int has 1 to 1024 bits");
  __extension__ typedef __int128 Int128;
  __extension__ typedef unsigned __int128 Uint128;
  using Unsigned = std::conditional_t<(Bits <= 64), uint64_t, Uint128>;
  using Plain =
      std::conditional_t<Signed, std::conditional_t<(Bits <= 64), int64_t, Int128>, Unsigned>;
  static constexpr int kLimbs = (Bits + 63) / 64;

  static uint64_t ones(int count) { return UINT64_MAX >> (64 - count); }

 public:
  // Some bits of one limb.
  template <typename Target>
  class Range {
   public:
    Range(Target *limbs, int high, int low)
        : limb_(limbs[low / 64]), shift_(low % 64), mask_(ones(high - low + 1)) {
      assert(0 <= low && low <= high && high < Bits && high / 64 == low / 64);
    }

    uint64_t to_uint64() const { return (limb_ >> shift_) & mask_; }

    void operator=(uint64_t bits) {
      limb_ = Target((limb_ & ~(mask_ << shift_)) | (bits & mask_) << shift_);
    }

   private:
    Target &limb_;
    int shift_;
    uint64_t mask_;
  };

  // AMD's is left undefined, even by `= {}`.
  SizedInteger() {
    for (auto &limb : limbs_) limb = Limb<Bits>(0xA5A5A5A5A5A5A5A5);
  }

  template <typename T, typename = std::enable_if_t<std::is_convertible<T, Int128>::value>>
  SizedInteger(T value) {
    const auto plain = +value;
    const bool is_negative = plain != 0 && !(plain > 0);  // `< 0` would warn if it is unsigned
    for (auto &limb : limbs_) limb = Limb<Bits>(is_negative ? -1 : 0);
    limbs_[0] = Limb<Bits>(plain);
    if (kLimbs > 1) limbs_[kLimbs > 1] = Limb<Bits>(Uint128(plain) >> 64);
  }

  operator Plain() const {
    static_assert(Bits <= 128, "the stand-in does no arithmetic above 128 bits");
    constexpr int kSpare = 8 * sizeof(Plain) - Bits;
    const Unsigned high = kLimbs > 1 ? Unsigned(Uint128(limbs_[kLimbs - 1]) << 64) : 0;
    return Plain((high | limbs_[0]) << kSpare) >> kSpare;
  }

  int64_t to_int64() const { return int64_t(Plain(*this)); }
  uint64_t to_uint64() const { return uint64_t(Plain(*this)); }

  Range<Limb<Bits>> range(int high, int low) { return {limbs_, high, low}; }
  Range<const Limb<Bits>> range(int high, int low) const { return {limbs_, high, low}; }

  bool get_bit(int index) const { return range(index, index).to_uint64() != 0; }
  void set_bit(int index, bool value) { range(index, index) = value; }

 private:
  Limb<Bits> limbs_[kLimbs];
};

}  // namespace gg_sim

template <int Bits>
using ap_int = gg_sim::SizedInteger<Bits, true>;
template <int Bits>
using ap_uint = gg_sim::SizedInteger<Bits, false>;
