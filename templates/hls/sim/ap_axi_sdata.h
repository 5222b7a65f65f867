// A stand-in for the little of AMD's ap_axi_sdata.h that a stream block uses. Not for synthesis.
#pragma once

#include "ap_int.h"

template <int Bits, int UserBits, int IdBits, int DestBits>
struct ap_axiu {
  static_assert(UserBits > 0 && IdBits == 0 && DestBits == 0, "a block has TUSER, and no TID or TDEST");

  ap_uint<Bits> data;
  ap_uint<Bits / 8> keep, strb;
  ap_uint<UserBits> user;
  ap_uint<1> last;
};
