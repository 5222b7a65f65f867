// The product of two unpacked scales, for each lane, in 3 cycles.
module gg_scale_mul
  import gg_format_pkg::*;
  import gg_lane_pkg::*;
#(
  parameter  format_t     A          = Float16,
  parameter  format_t     B          = Float16,
  parameter  int unsigned Lanes      = 2,
  localparam int unsigned ABits      = significand_bits(A),
  localparam int unsigned BBits      = significand_bits(B),
  localparam int unsigned ExpBits    = $clog2(top_exponent(A) + top_exponent(B) + 1)
) (
  input  logic                                   clk_i,
  input  logic            [unpacked_bits(A)-1:0] a_i,
  input  logic [Lanes-1:0][unpacked_bits(B)-1:0] b_i,
  output logic [Lanes-1:0][ABits+BBits-1:0]      significand_o,
  output logic [ExpBits-1:0]                     exponent_o[Lanes],
  output float_tag_t                             tag_o     [Lanes]
);
  logic a_special, a_sign;
  logic [exponent_bits(A)-1:0] a_exponent;
  logic [ABits-1:0] a_significand;
  logic [Lanes-1:0][BBits-1:0] b_significand;

  assign {a_special, a_sign, a_exponent, a_significand} = a_i;

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    logic b_special, b_sign;
    logic [exponent_bits(B)-1:0] b_exponent;
    float_tag_t tag;

    assign {b_special, b_sign, b_exponent, b_significand[lane]} = b_i[lane];
    assign tag = '{
        nan: (a_special || b_special) && !(a_significand[ABits-1] && b_significand[lane][BBits-1]),
        special: a_special || b_special,
        sign: a_sign ^ b_sign
    };
    gg_delay #(.Width($bits(tag) + ExpBits), .Cycles(3)) u_delay (
      .clk_i,
      .data_i({tag, ExpBits'(a_exponent) + ExpBits'(b_exponent)}),
      .data_o({tag_o[lane], exponent_o[lane]})
    );
  end

  gg_significand_mul #(.ABits(ABits), .BBits(BBits), .Lanes(Lanes)) u_mul (
    .clk_i, .a_i(a_significand), .b_i(b_significand), .products_o(significand_o)
  );
endmodule
