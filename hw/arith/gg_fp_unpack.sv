// Takes a float apart, in 2 cycles. A subnormal comes out normalised, with an exponent below 1,
// so the significand's top bit is set unless the value is zero.
module gg_fp_unpack
  import gg_format_pkg::*;
#(
  parameter  format_t     Format  = Float32,
  parameter  int unsigned ExpBits = Format.exp_bits + 2,
  localparam int unsigned ManBits = man_bits(Format)
) (
  input  logic                   clk_i,
  input  logic [Format.bits-1:0] value_i,
  output float_tag_t             tag_o,
  output logic [ExpBits-1:0]     exponent_o,  // biased, in two's complement
  output logic [ManBits:0]       significand_o
);
  localparam int unsigned FieldBits = Format.exp_bits;

  logic [FieldBits-1:0] exponent, exponent_q, exponent_qq;
  logic [ManBits-1:0] mantissa;
  logic [$clog2(ManBits+1)-1:0] shift;
  float_tag_t tag, tag_q;
  logic reserved;

  assign exponent = value_i[ManBits+:FieldBits];
  assign mantissa = value_i[ManBits-1:0];
  assign reserved = exponent == '1 && !Format.no_nan;
  assign tag = '{
      nan: reserved && (Format.finite_only ? mantissa == '1 : mantissa != '0),
      special: reserved && (!Format.finite_only || mantissa == '1),
      sign: value_i[Format.bits-1]
  };

  gg_fp_normalize #(.Width(ManBits + 1)) u_normalize (
    .clk_i, .value_i({exponent != '0, mantissa}), .limited_i(1'b0), .limit_i('0),
    .value_o(significand_o), .shift_o(shift)
  );

  always_ff @(posedge clk_i) begin
    tag_o       <= tag_q;
    exponent_qq <= exponent_q;
    tag_q       <= tag;
    exponent_q  <= exponent | FieldBits'(exponent == '0);
  end

  assign exponent_o = ExpBits'(exponent_qq) - ExpBits'(shift);
endmodule
