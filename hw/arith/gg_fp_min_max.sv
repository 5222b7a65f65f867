// IEEE 754's minimum or maximum, in 1 cycle: NaN propagates, and -0 is less than +0.
module gg_fp_min_max
  import gg_format_pkg::*;
#(
  parameter  format_t     Format = Float32,
  parameter  bit          Max    = 1'b0,
  localparam int unsigned Bits   = Format.bits
) (
  input  logic            clk_i,
  input  logic [Bits-1:0] x_i,
  input  logic [Bits-1:0] y_i,
  output logic [Bits-1:0] result_o
);
  localparam int unsigned ManBits = man_bits(Format);

  logic x_nan, y_nan, x_less;
  assign x_nan  = x_i[Bits-2:ManBits] == '1 && x_i[ManBits-1:0] != '0;
  assign y_nan  = y_i[Bits-2:ManBits] == '1 && y_i[ManBits-1:0] != '0;
  assign x_less = x_i[Bits-1] ^ (x_i[Bits-1] == y_i[Bits-1] && x_i[Bits-2:0] < y_i[Bits-2:0]);

  always_ff @(posedge clk_i) result_o <= x_nan || !y_nan && x_less != Max ? x_i : y_i;
endmodule
