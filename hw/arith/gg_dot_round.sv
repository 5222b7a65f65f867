// Rounds (sum + carry) * factor * 2^(exponent + Power) to a float, once. It takes 6 cycles, or 8
// with a factor.
module gg_dot_round
  import gg_format_pkg::*;
#(
  parameter format_t     Format     = Float32,
  parameter int unsigned SumBits    = 16,  // its magnitude has a bit less
  parameter int unsigned FactorBits = 0,   // 0 for no factor
  parameter int unsigned ExpBits    = 8,
  parameter int          Power      = 0
) (
  input  logic                             clk_i,
  input  logic [SumBits-1:0]               sum_i,
  input  logic                             carry_i,
  // These three come one cycle after the sum. A special factor times a zero sum is NaN.
  input  logic [larger(FactorBits, 1)-1:0] factor_i,
  input  logic [ExpBits-1:0]               exponent_i,
  input  float_tag_t                       tag_i,
  output logic [Format.bits-1:0]           value_o
);
  localparam int unsigned MagnitudeBits = SumBits - 1;
  localparam int unsigned Width = MagnitudeBits + FactorBits;
  localparam int unsigned BiasedBits = larger(larger(ExpBits, Format.exp_bits), 7) + 2;
  localparam int LeastBiased = Power + exp_bias(Format);

  logic negative, negative_q, unused_low;
  logic [MagnitudeBits-1:0] magnitude, magnitude_q;

  assign negative = sum_i[SumBits-1];
  assign {magnitude, unused_low} = {sum_i[SumBits-2:0] ^ {MagnitudeBits{negative}}, 1'b1}
                                 + SumBits'(carry_i ^ negative);
  always_ff @(posedge clk_i) begin
    magnitude_q <= magnitude;
    negative_q  <= negative;
  end

  logic [Width-1:0] scaled;
  float_tag_t signed_tag;

  if (FactorBits == 0) begin : g_no_factor
    logic unused_factor;
    assign unused_factor = factor_i;
    assign scaled = magnitude_q;
    assign signed_tag = '{
        nan: tag_i.nan, special: tag_i.special, sign: tag_i.special ? tag_i.sign : negative_q
    };
  end else begin : g_factor
    gg_int_mul #(.ABits(FactorBits), .BBits(MagnitudeBits)) u_mul (
      .clk_i, .a_i(factor_i), .b_i(magnitude_q), .product_o(scaled)
    );
    assign signed_tag = '{
        nan: tag_i.nan || tag_i.special && magnitude_q == '0,
        special: tag_i.special,
        sign: tag_i.sign ^ negative_q
    };
  end

  logic [Width-1:0] normalized, normalized_q;
  logic [$clog2(Width)-1:0] shift;
  logic [BiasedBits-1:0] biased, biased_late, biased_q;
  float_tag_t tag;

  gg_fp_normalize #(.Width(Width)) u_normalize (
    .clk_i, .value_i(scaled), .limited_i(1'b0), .limit_i('0), .value_o(normalized), .shift_o(shift)
  );

  assign biased = BiasedBits'(exponent_i) + BiasedBits'(LeastBiased + int'(Width) - 1);
  gg_delay #(.Width(BiasedBits), .Cycles(FactorBits == 0 ? 2 : 4)) u_biased (
    .clk_i, .data_i(biased), .data_o(biased_late)
  );
  gg_delay #(.Width($bits(tag)), .Cycles(FactorBits == 0 ? 3 : 5)) u_tag (
    .clk_i, .data_i(signed_tag), .data_o(tag)
  );
  always_ff @(posedge clk_i) begin
    normalized_q <= normalized;
    biased_q     <= biased_late - BiasedBits'(shift);
  end

  gg_fp_pack #(
    .Format(Format), .Width(Width + 1), .ExpBits(BiasedBits), .Underflow(LeastBiased < 1)
  ) u_pack (
    .clk_i, .tag_i(tag), .exponent_i(biased_q), .significand_i({1'b0, normalized_q}), .value_o
  );
endmodule
