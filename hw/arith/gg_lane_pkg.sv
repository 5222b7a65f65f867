// The form in which operands reach the lanes, and the latency of each stage of a dot product.
//
// A group, as memory holds it, passes gg_prepare once and then travels along the chain of PEs as
// {scale, operands[k_width-1:0]}. A float of a fused dot product, and a scale, travel unpacked:
// {special, sign, exponent, significand}, as gg_dot_unpack describes.
package gg_lane_pkg;
  import gg_format_pkg::*;

  // Each function reads only some fields of its argument.
  // verilator lint_off UNUSEDSIGNAL

  // Whether k_width products are summed in fixed point and then enter a float sum together.
  function automatic bit is_fused(arith_t arith);
    return arith.acc.kind == KindFloat && arith.k_width > 1;
  endfunction

  // Whether the multipliers take integers. Twice an FP4 value is one.
  function automatic bit multiplies_integers(arith_t arith);
    if (!is_fused(arith)) return arith.acc.kind != KindFloat;
    return (arith.a.kind != KindFloat || arith.a.no_nan)
        && (arith.b.kind != KindFloat || arith.b.no_nan);
  endfunction

  // The signed integer that an element stands for, once its zero point is taken off.
  function automatic format_t decoded(format_t element, bit has_zero);
    return '{
        kind: KindInt, bits: element.bits + 32'(has_zero || element.kind == KindFloat), default: '0
    };
  endfunction

  // The integer dot product inside a design that multiplies integers.
  function automatic arith_t integer_part(arith_t arith);
    arith_t part = arith;
    if (arith.a_value_bits != 0) part.a.bits = arith.a_value_bits;
    if (arith.b_value_bits != 0) part.b.bits = arith.b_value_bits;
    if (is_fused(arith)) begin
      part.a = decoded(arith.a, arith.a_zero_bits != 0);
      part.b = decoded(arith.b, arith.b_zero_bits != 0);
      if (arith.b_has_mode) part.b.bits = 2 * arith.b.bits;
      part.acc = '{
          kind: KindInt, bits: part.a.bits + part.b.bits + $clog2(arith.k_width), default: '0
      };
    end
    return part;
  endfunction

  // ---- Unpacked floats and scales ----

  // B's scale as a lane takes it. A mode holds all but one of its bits for a longer mantissa.
  function automatic format_t b_full_scale(arith_t arith);
    format_t scale = arith.b_scale;
    if (arith.b_has_mode) scale.bits += arith.b_zero_bits - 1;
    return scale;
  endfunction

  function automatic int unsigned significand_bits(format_t format);
    return format.kind == KindFloat ? man_bits(format) + 1 : 1;
  endfunction

  // The exponent of the largest binade. That of the smallest subnormal is 1.
  function automatic int unsigned top_exponent(format_t format);
    return (1 << format.exp_bits) + significand_bits(format) - 2;
  endfunction

  function automatic int unsigned exponent_bits(format_t format);
    return $clog2(top_exponent(format) + 1);
  endfunction

  // The exponent of the number 1.
  function automatic int unit_exponent(format_t format);
    return exp_bias(format) + int'(significand_bits(format)) - 1;
  endfunction

  function automatic int unsigned unpacked_bits(format_t format);
    return format.bits == 0 ? 0 : 2 + exponent_bits(format) + significand_bits(format);
  endfunction

  // ---- The fused sum of float products ----

  // Whether the range is so short that every product fits one fixed-point word.
  function automatic bit sums_exactly(arith_t arith);
    return arith.a.finite_only && arith.b.finite_only;
  endfunction

  // Bits that each product keeps below the largest exponent of its group.
  function automatic int unsigned fraction_bits(arith_t arith);
    if (sums_exactly(arith)) return top_exponent(arith.a) + top_exponent(arith.b) - 2;
    return larger(significand_bits(arith.acc), 16);
  endfunction

  // Bits of a group's fixed-point sum, with its sign.
  function automatic int unsigned dot_bits(arith_t arith);
    arith_t part = integer_part(arith);
    if (multiplies_integers(arith)) return part.acc.bits;
    return fraction_bits(arith) + 3 + $clog2(arith.k_width);
  endfunction

  // Bits kept of the product of the scales' significands; 0 if there is none to multiply by.
  function automatic int unsigned factor_bits(arith_t arith);
    if (arith.a_scale.kind != KindFloat && arith.b_scale.kind != KindFloat) return 0;
    return smaller(significand_bits(arith.a_scale) + significand_bits(b_full_scale(arith)), 26);
  endfunction

  // ---- Widths along the chain ----

  function automatic int unsigned a_operand_bits(arith_t arith);
    arith_t part = integer_part(arith);
    if (multiplies_integers(arith)) return part.a.bits;
    return is_fused(arith) ? unpacked_bits(arith.a) : arith.a.bits;
  endfunction

  // Signed values that share a cascade's multiplier take a bit more; see gg_prepare.
  function automatic int unsigned b_operand_bits(arith_t arith);
    arith_t part = integer_part(arith);
    if (!multiplies_integers(arith)) return is_fused(arith) ? unpacked_bits(arith.b) : arith.b.bits;
    return part.b.bits
        + 32'(arith.cascade != 0 && arith.products_per_dsp > 1 && part.b.kind == KindInt);
  endfunction

  function automatic int unsigned a_chain_bits(arith_t arith);
    return arith.k_width * a_operand_bits(arith) + unpacked_bits(arith.a_scale);
  endfunction

  function automatic int unsigned b_chain_bits(arith_t arith);
    return arith.k_width * b_operand_bits(arith) + unpacked_bits(b_full_scale(arith));
  endfunction

  // ---- Latencies ----

  // Cycles of gg_prepare.
  function automatic int unsigned prepare_latency(arith_t arith);
    return is_fused(arith) ? 3 : 0;
  endfunction

  // Cycles in which gg_fused_sum finds the largest exponent.
  function automatic int unsigned search_latency(arith_t arith);
    return sums_exactly(arith) ? 1 : $clog2(arith.k_width);
  endfunction

  // Cycles of gg_int_terms or of gg_fused_sum, whichever the design has.
  function automatic int unsigned sum_latency(arith_t arith);
    arith_t part = integer_part(arith);
    int unsigned levels = $clog2(arith.k_width);
    if (!multiplies_integers(arith)) return 3 + search_latency(arith) + levels;
    if (arith.cascade != 0) return 3 + arith.cascade + levels - $clog2(arith.cascade);
    return 1 + operator_latency(arith.map_op, part.acc)
        + levels * operator_latency(arith.reduce_op, part.acc);
  endfunction

  // Cycles of gg_fp_terms to widen its operands. Products are taken of the narrow ones.
  function automatic int unsigned widen_latency(arith_t arith);
    if (arith.map_op == OpMultiply) return 0;
    return larger(convert_latency(arith.a, arith.acc), convert_latency(arith.b, arith.acc));
  endfunction

  // Cycles from a lane's operands to the term that it adds to its sum.
  function automatic int unsigned term_latency(arith_t arith);
    if (is_fused(arith)) return sum_latency(arith) + (factor_bits(arith) != 0 ? 8 : 6);
    if (arith.acc.kind != KindFloat) return sum_latency(arith);
    return widen_latency(arith) + operator_latency(arith.map_op, arith.acc);
  endfunction
  // verilator lint_on UNUSEDSIGNAL
endpackage
