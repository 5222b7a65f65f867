// Takes a float or a scale apart for a fused dot product, in 3 cycles.
//
// The result is {special, sign, exponent, significand}. The significand has one bit before its
// point, which is set even for a subnormal, and the exponent is biased by unit_exponent(Format).
// Infinity is special. NaN is a special zero, so zero times infinity needs no case of its own.
module gg_dot_unpack
  import gg_format_pkg::*;
  import gg_lane_pkg::*;
#(
  parameter format_t Format = Float16
) (
  input  logic                             clk_i,
  input  logic [Format.bits-1:0]           value_i,
  output logic [unpacked_bits(Format)-1:0] unpacked_o
);
  if (Format.kind == KindPowerOfTwo) begin : g_power_of_two
    logic nan;
    assign nan = value_i == '1;
    gg_delay #(.Width($bits(unpacked_o)), .Cycles(3)) u_delay (
      .clk_i, .data_i({nan, 1'b0, value_i, !nan}), .data_o(unpacked_o)
    );
  end else begin : g_float
    localparam int unsigned ManBits = man_bits(Format);
    localparam int unsigned ExpBits = exponent_bits(Format);

    float_tag_t tag;
    logic [ExpBits-1:0] exponent;
    logic [ManBits:0] significand;

    gg_fp_unpack #(.Format(Format), .ExpBits(ExpBits)) u_unpack (
      .clk_i, .value_i, .tag_o(tag), .exponent_o(exponent), .significand_o(significand)
    );

    always_ff @(posedge clk_i) begin
      unpacked_o <= {
        tag.special,
        tag.sign,
        exponent + ExpBits'(ManBits),
        significand[ManBits] && !tag.nan,
        significand[ManBits-1:0]
      };
    end
  end
endmodule
