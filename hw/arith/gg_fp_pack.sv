// Rounds significand * 2^exponent to a format, in 2 cycles. The significand is zero or in [1, 4),
// with two bits before its point.
module gg_fp_pack
  import gg_format_pkg::*;
#(
  parameter format_t     Format    = Float32,
  parameter int unsigned Width     = 48,
  parameter int unsigned ExpBits   = Format.exp_bits + 2,
  parameter bit          Underflow = 1'b1  // whether the exponent can be below 1
) (
  input  logic                   clk_i,
  input  float_tag_t             tag_i,
  input  logic [ExpBits-1:0]     exponent_i,  // with the format's bias, in two's complement
  input  logic [Width-1:0]       significand_i,
  output logic [Format.bits-1:0] value_o
);
  // Two bits before the point, the mantissa, a guard bit and a sticky bit.
  localparam int unsigned Kept = man_bits(Format) + 4;
  localparam int unsigned Steps = $clog2(Kept);

  logic [Kept-1:0] kept, shifted;
  if (Width > Kept) begin : g_cut
    assign kept = significand_i[Width-1-:Kept] | Kept'(significand_i[Width-Kept-1:0] != '0);
  end else begin : g_pad
    assign kept = Kept'(significand_i) << (Kept - Width);
  end

  // One shifter serves both to bring [2, 4) down to [1, 2) and to make a subnormal.
  logic carry, tiny;
  logic [ExpBits-1:0] deficit;
  logic [Steps-1:0] shift;
  assign carry   = kept[Kept-1];
  assign deficit = ExpBits'(1) - exponent_i;
  assign tiny    = Underflow && (exponent_i[ExpBits-1] || exponent_i == '0);
  assign shift   = !tiny ? Steps'(carry) : deficit >> Steps != '0 ? '1 : Steps'(deficit);

  gg_fp_shift_right #(.Width(Kept)) u_shift (.value_i(kept), .shift_i(shift), .value_o(shifted));

  float_tag_t tag_q;
  logic [ExpBits-2:0] exponent_q;
  logic [Kept-2:0] significand_q;
  logic unused_carry;
  assign unused_carry = shifted[Kept-1];

  always_ff @(posedge clk_i) begin
    tag_q         <= tag_i;
    exponent_q    <= exponent_i[ExpBits-2:0] + (ExpBits - 1)'(carry);
    significand_q <= shifted[Kept-2:0];
  end

  gg_fp_round #(.Format(Format), .ExpBits(ExpBits - 1)) u_round (
    .clk_i, .tag_i(tag_q), .exponent_i(exponent_q), .significand_i(significand_q), .value_o
  );
endmodule
