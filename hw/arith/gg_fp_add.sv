// The IEEE sum of two floats, in 5 cycles: order, align, add and normalise (two), round.
module gg_fp_add
  import gg_format_pkg::*;
#(
  parameter  format_t     Format = Float32,
  localparam int unsigned Bits   = Format.bits
) (
  input  logic            clk_i,
  input  logic [Bits-1:0] x_i,
  input  logic [Bits-1:0] y_i,
  output logic [Bits-1:0] sum_o
);
  localparam int unsigned ExpBits = Format.exp_bits;
  localparam int unsigned ManBits = man_bits(Format);
  // A carry, the hidden bit, the mantissa, and the guard, round and sticky bits.
  localparam int unsigned SumBits = ManBits + 5;
  localparam int unsigned AlignSteps = $clog2(SumBits - 1);
  localparam int unsigned NormalizeSteps = $clog2(SumBits);

  typedef logic [ExpBits-1:0] exponent_t;
  typedef struct packed {
    exponent_t          exponent;
    logic [ManBits-1:0] mantissa;
  } magnitude_t;

  // Cycle 1: order the operands by magnitude. A signal's suffix is the cycle that made it.
  logic swap, subtract_q1, sign_q1;
  magnitude_t major_q1, minor_q1;

  assign swap = x_i[Bits-2:0] < y_i[Bits-2:0];
  always_ff @(posedge clk_i) begin
    major_q1    <= swap ? y_i[Bits-2:0] : x_i[Bits-2:0];
    minor_q1    <= swap ? x_i[Bits-2:0] : y_i[Bits-2:0];
    sign_q1     <= swap ? y_i[Bits-1] : x_i[Bits-1];
    subtract_q1 <= x_i[Bits-1] ^ y_i[Bits-1];
  end

  // Cycle 2: align the minor operand. Infinity and NaN order last, so the major one shows them.
  logic major_normal, minor_normal, special, subtract_q2;
  exponent_t major_exponent, distance, exponent_q2;
  logic [SumBits-2:0] aligned, minor_q2;
  logic [ManBits:0] major_q2;
  float_tag_t tag_q2;

  assign major_normal = major_q1.exponent != '0;
  assign minor_normal = minor_q1.exponent != '0;
  assign special = major_q1.exponent == '1;
  assign major_exponent = major_q1.exponent | ExpBits'(!major_normal);
  assign distance = major_exponent - (minor_q1.exponent | ExpBits'(!minor_normal));

  gg_fp_shift_right #(.Width(SumBits - 1)) u_align (
    .value_i({minor_normal, minor_q1.mantissa, 3'b000}),
    .shift_i(distance >> AlignSteps != '0 ? '1 : AlignSteps'(distance)),
    .value_o(aligned)
  );

  always_ff @(posedge clk_i) begin
    major_q2    <= {major_normal, major_q1.mantissa};
    minor_q2    <= aligned;
    exponent_q2 <= major_exponent;
    subtract_q2 <= subtract_q1;
    tag_q2 <= '{
        nan: special && (major_q1.mantissa != '0 || subtract_q1 && minor_q1.exponent == '1),
        special: special,
        sign: sign_q1
    };
  end

  // Cycles 3 and 4: add, and normalise, stopping where the result would turn subnormal.
  logic [SumBits-1:0] sum, sum_q4;
  logic [NormalizeSteps-1:0] shift_q4;
  logic subtract_q3, subtract_q4;
  exponent_t exponent_q3, exponent_q4;
  float_tag_t tag_q3, tag_q4;

  assign sum = {1'b0, major_q2, 3'b000} + ({1'b0, minor_q2} ^ {SumBits{subtract_q2}})
             + SumBits'(subtract_q2);

  gg_fp_normalize #(.Width(SumBits)) u_normalize (
    .clk_i, .value_i(sum), .limited_i(exponent_q2 >> NormalizeSteps == '0),
    .limit_i(NormalizeSteps'(exponent_q2)), .value_o(sum_q4), .shift_o(shift_q4)
  );

  always_ff @(posedge clk_i) begin
    exponent_q4 <= exponent_q3 + 1'b1;  // of the carry's place
    subtract_q4 <= subtract_q3;
    tag_q4      <= tag_q3;
    exponent_q3 <= exponent_q2;
    subtract_q3 <= subtract_q2;
    tag_q3      <= tag_q2;
  end

  // Cycle 5: round. Operands that cancel give +0.
  float_tag_t tag;
  assign tag = '{
      nan: tag_q4.nan,
      special: tag_q4.special,
      sign: tag_q4.sign && !(subtract_q4 && sum_q4 == '0)
  };

  gg_fp_round #(.Format(Format)) u_round (
    .clk_i,
    .tag_i        (tag),
    .exponent_i   (exponent_q4 - ExpBits'(shift_q4)),
    .significand_i({sum_q4[SumBits-1:3], sum_q4[2:0] != '0}),
    .value_o      (sum_o)
  );
endmodule
