// Rounds an integer to the nearest float, ties to even, in 4 cycles.
module gg_int_to_float
  import gg_format_pkg::*;
#(
  parameter format_t From = Int32,
  parameter format_t To   = Float32  // its range must cover From
) (
  input  logic                 clk_i,
  input  logic [From.bits-1:0] value_i,
  output logic [To.bits-1:0]   value_o
);
  localparam int unsigned Bits = From.bits;
  // The hidden bit, the mantissa, a guard bit and a sticky bit.
  localparam int unsigned Kept = man_bits(To) + 3;

  logic [Bits-1:0] magnitude_q, normalized;
  logic [$clog2(Bits)-1:0] shift;
  logic [Kept-1:0] significand;
  logic negative, sign;

  assign negative = From.kind == KindInt && value_i[Bits-1];
  always_ff @(posedge clk_i) magnitude_q <= (value_i ^ {Bits{negative}}) + Bits'(negative);

  gg_fp_normalize #(.Width(Bits)) u_normalize (
    .clk_i, .value_i(magnitude_q), .limited_i(1'b0), .limit_i('0), .value_o(normalized),
    .shift_o(shift)
  );
  gg_delay #(.Width(1), .Cycles(3)) u_sign (.clk_i, .data_i(negative), .data_o(sign));

  if (Bits > Kept) begin : g_cut
    assign significand = normalized[Bits-1-:Kept] | Kept'(normalized[Bits-Kept-1:0] != '0);
  end else begin : g_pad
    assign significand = Kept'(normalized) << (Kept - Bits);
  end

  // Zero has no hidden bit, so its exponent is ignored.
  gg_fp_round #(.Format(To)) u_round (
    .clk_i,
    .tag_i        ('{sign: sign, default: 1'b0}),
    .exponent_i   (To.exp_bits'(exp_bias(To) + Bits - 1 - 32'(shift))),
    .significand_i(significand),
    .value_o
  );
endmodule
