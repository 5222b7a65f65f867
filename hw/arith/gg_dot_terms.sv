// What each lane of a fused dot product adds to its sum: k_width products summed in fixed point,
// times the scales of a block format, and rounded once to the accumulator's format.
module gg_dot_terms
  import gg_format_pkg::*;
  import gg_lane_pkg::*;
#(
  parameter  arith_t      Arith  = DefaultFusedArith,
  parameter  int unsigned Lanes  = 2,
  localparam int unsigned KWidth = Arith.k_width
) (
  input  logic                                      clk_i,
  input  logic            [a_chain_bits(Arith)-1:0] a_i,  // both as gg_skew leaves them
  input  logic [Lanes-1:0][b_chain_bits(Arith)-1:0] b_i,
  input  logic            [KWidth-1:0]              live_i,
  output logic [Arith.acc.bits-1:0]                 term_o[Lanes]
);
  localparam format_t A = Arith.a, B = Arith.b;
  localparam format_t AScale = Arith.a_scale, BScale = b_full_scale(Arith);
  localparam int unsigned ABits = KWidth * a_operand_bits(Arith);
  localparam int unsigned BBits = KWidth * b_operand_bits(Arith);
  localparam int unsigned SumBits = dot_bits(Arith);
  localparam int unsigned Top = top_exponent(A) + top_exponent(B);
  localparam int unsigned TopBits = multiplies_integers(Arith) ? 1 : $clog2(Top + 1);
  // The last bit of a sum weighs 2^(top + SumPower).
  localparam int SumPower = Arith.element_power - (multiplies_integers(Arith) ?
      int'(A.kind == KindFloat) + int'(B.kind == KindFloat) :
      unit_exponent(A) + unit_exponent(B) + int'(fraction_bits(Arith)));

  logic [Lanes-1:0][BBits-1:0] b;
  logic [SumBits-1:0] sum[Lanes];
  logic carry[Lanes];
  logic [TopBits-1:0] top[Lanes];
  float_tag_t tag[Lanes];

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_operands
    assign b[lane] = b_i[lane][BBits-1:0];
  end

  if (multiplies_integers(Arith)) begin : g_integers
    gg_int_terms #(.Arith(integer_part(Arith)), .Lanes(Lanes)) u_sum (
      .clk_i, .a_i(a_i[ABits-1:0]), .b_i(b), .live_i, .term_o(sum)
    );
    for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
      assign {carry[lane], top[lane], tag[lane]} = '0;
    end
  end else begin : g_floats
    gg_fused_sum #(.Arith(Arith), .Lanes(Lanes)) u_sum (
      .clk_i, .a_i(a_i[ABits-1:0]), .b_i(b), .live_i, .sum_o(sum), .carry_o(carry), .top_o(top),
      .tag_o(tag)
    );
  end

  if (AScale.bits == 0) begin : g_plain
    for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
      logic [TopBits-1:0] top_q;
      float_tag_t tag_q;
      always_ff @(posedge clk_i) {top_q, tag_q} <= {top[lane], tag[lane]};

      gg_dot_round #(
        .Format(Arith.acc), .SumBits(SumBits), .ExpBits(TopBits), .Power(SumPower)
      ) u_round (
        .clk_i, .sum_i(sum[lane]), .carry_i(carry[lane]), .factor_i(1'b1), .exponent_i(top_q),
        .tag_i(tag_q), .value_o(term_o[lane])
      );
    end
  end else begin : g_scaled
    localparam int unsigned ProductBits = significand_bits(AScale) + significand_bits(BScale);
    localparam int unsigned FactorBits = factor_bits(Arith);
    localparam int unsigned ExpBits = $clog2(top_exponent(AScale) + top_exponent(BScale) + 1);
    // A block's elements are summed exactly, so their top is a constant.
    localparam int Power = SumPower + (multiplies_integers(Arith) ? 0 : int'(Top))
        - unit_exponent(AScale) - unit_exponent(BScale) - int'(larger(FactorBits, 2) - 2);

    logic [Lanes-1:0][unpacked_bits(BScale)-1:0] b_scale;
    logic [Lanes-1:0][ProductBits-1:0] factor;
    logic [ExpBits-1:0] exponent[Lanes];
    float_tag_t scale_tag[Lanes];

    gg_scale_mul #(.A(AScale), .B(BScale), .Lanes(Lanes)) u_scales (
      .clk_i, .a_i(a_i[$bits(a_i)-1:ABits]), .b_i(b_scale), .significand_o(factor),
      .exponent_o(exponent), .tag_o(scale_tag)
    );

    for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
      // No element of a block is infinite, so a special sum is NaN.
      logic nan_q, unused_parts;
      always_ff @(posedge clk_i) nan_q <= tag[lane].special;
      assign unused_parts  = ^{top[lane], tag[lane], factor[lane]};
      assign b_scale[lane] = b_i[lane][b_chain_bits(Arith)-1:BBits];

      gg_dot_round #(
        .Format(Arith.acc), .SumBits(SumBits), .FactorBits(FactorBits), .ExpBits(ExpBits),
        .Power(Power)
      ) u_round (
        .clk_i, .sum_i(sum[lane]), .carry_i(carry[lane]),
        .factor_i(factor[lane][ProductBits-1-:larger(FactorBits, 1)]), .exponent_i(exponent[lane]),
        .tag_i(scale_tag[lane] | {nan_q, nan_q, 1'b0}), .value_o(term_o[lane])
      );
    end
  end
endmodule
