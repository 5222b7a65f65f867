// Rounds to nearest even and puts a float together, in 1 cycle. What is too large becomes
// infinity, or NaN in a format that has no infinity.
module gg_fp_round
  import gg_format_pkg::*;
#(
  parameter  format_t     Format  = Float32,
  parameter  int unsigned ExpBits = Format.exp_bits,
  localparam int unsigned ManBits = man_bits(Format)
) (
  input  logic                   clk_i,
  input  float_tag_t             tag_i,
  input  logic [ExpBits-1:0]     exponent_i,     // biased; ignored for a subnormal
  input  logic [ManBits+2:0]     significand_i,  // hidden bit, mantissa, guard bit, sticky bit
  output logic [Format.bits-1:0] value_o
);
  typedef logic [Format.bits-2:0] magnitude_t;

  localparam bit [Format.exp_bits-1:0] TopExponent = '1;
  localparam bit [ExpBits-1:0] Excess = ~ExpBits'(TopExponent);
  localparam magnitude_t Huge = Format.finite_only ? '1 : {TopExponent, ManBits'(0)};
  localparam magnitude_t Nan = Huge | magnitude_t'(1) << (ManBits - 1);

  logic normal, round_up, overflow;
  magnitude_t truncated;

  assign normal = significand_i[ManBits+2];
  assign round_up = significand_i[1] && (significand_i[2] || significand_i[0]);
  assign truncated = {normal ? exponent_i[Format.exp_bits-1:0] : '0, significand_i[2+:ManBits]};
  assign overflow = normal && (exponent_i & Excess) != '0 || (truncated & Huge) == Huge;

  // Rounding up carries into the exponent, and from the largest finite value on to Huge.
  always_ff @(posedge clk_i) begin
    if (tag_i.special || overflow) value_o <= tag_i.nan ? {1'b0, Nan} : {tag_i.sign, Huge};
    else value_o <= {tag_i.sign, truncated + magnitude_t'(round_up)};
  end
endmodule
