// Adds the residual to a byte. Each is taken from its zero point and scaled in one DSP block, and
// the sum is rounded half to even before it gets its own zero point.
module gg_stage_residual
  import gg_format_pkg::*;
  import gg_stage_pkg::*;
#(
  parameter arith_t Arith = DefaultByteArith
) (
  input  logic       clk_i,
  input  settings_t  settings_i,
  input  operands_t  operands_i,
  input  logic [7:0] value_i,
  output logic [7:0] value_o
);
  localparam int unsigned ScaleBits = $bits(settings_i.term_scale), Fraction = 18;
  localparam int unsigned One = 1 << Fraction;
  // Holds two products of a difference of bytes and a scale, without their fraction.
  localparam format_t Sum = '{kind: KindInt, bits: 11 + ScaleBits - Fraction, default: '0};

  function automatic logic signed [8:0] widened(logic [7:0] value);
    return {Arith.out.kind == KindInt && value[7], value};
  endfunction

  logic [ScaleBits-1:0] term_scale_q, residual_scale_q;
  logic [7:0] term_zero_q, residual_zero_q, sum_zero_q, residual;
  logic signed [47:0] partial, total;
  logic [Sum.bits-1:0] rounded, sum_q;
  logic is_on, unused;

  assign unused = ^{settings_i, operands_i, total};
  assign is_on  = settings_i.steps.residual;

  always_ff @(posedge clk_i) begin
    term_scale_q     <= is_on ? settings_i.term_scale : ScaleBits'(One);
    residual_scale_q <= is_on ? settings_i.residual_scale : '0;
    term_zero_q      <= is_on ? settings_i.term_zero : '0;
    residual_zero_q  <= is_on ? settings_i.residual_zero : '0;
    sum_zero_q       <= is_on ? settings_i.sum_zero : '0;
  end

  // The residual is a cycle ahead of the value, since its block comes first in the cascade.
  gg_fast_delay #(.Width(8), .Cycles(looked_up_at(Arith) - 1)) u_wait (
    .clk_i, .data_i(is_on ? operands_i.residual : '0), .data_o(residual)
  );
  gg_dsp #(.WideBits(ScaleBits + 1), .NarrowBits(9)) u_residual (
    .clk_i, .wide_i({1'b0, residual_scale_q}),
    .narrow_i(widened(residual) - widened(residual_zero_q)), .sum_i(48'(One / 2)), .sum_o(partial)
  );
  gg_dsp #(.WideBits(ScaleBits + 1), .NarrowBits(9)) u_term (
    .clk_i, .wide_i({1'b0, term_scale_q}),
    .narrow_i(widened(value_i) - widened(term_zero_q)), .sum_i(partial), .sum_o(total)
  );

  // A half has been added, so a tie has gone up and left no fraction.
  assign rounded = {total[Fraction+1+:Sum.bits-1], total[Fraction] && total[Fraction-1:0] != '0};
  always_ff @(posedge clk_i) sum_q <= rounded + Sum.bits'(widened(sum_zero_q));

  gg_convert #(.From(Sum), .To(Arith.out)) u_saturate (.clk_i, .value_i(sum_q), .value_o);
endmodule
