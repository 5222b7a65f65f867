// Turns a sum into a fixed-point element of C, as an assignment to AMD's ap_fixed does. The shift
// is a constant, so the first cycle only rounds, and the second wraps or saturates.
module gg_stage_quantize
  import gg_format_pkg::*;
#(
  parameter  arith_t  Arith = DefaultFixedArith,
  localparam format_t In    = Arith.acc,
  localparam format_t Out   = Arith.out
) (
  input  logic                clk_i,
  input  logic [In.bits-1:0]  value_i,
  output logic [Out.bits-1:0] value_o
);
  localparam quantizer_t Step = Arith.quantizer;
  localparam bit OutSigned = Out.kind == KindInt;
  // Wide enough for the rounded sum and for the limits of C, with a sign.
  localparam int unsigned Bits = larger(In.bits + Step.added, Step.width) + 2;

  typedef logic signed [Bits-1:0] wide_t;
  typedef logic [Step.width-1:0] kept_t;

  localparam wide_t Half = (wide_t'(1) << Step.dropped) >> 1;
  localparam wide_t BelowHalf = Step.dropped == 0 ? '0 : Half - wide_t'(1);
  localparam wide_t Most = (wide_t'(1) << (Step.width - 32'(OutSigned))) - wide_t'(1);
  localparam bit Symmetric = OutSigned && Step.overflow == ApSatSym;
  localparam wide_t Least = !OutSigned ? '0 : Symmetric ? -Most : ~Most;

  wide_t sum, floor, rounded_q;
  logic negative, half, more, up;

  assign sum = (In.kind == KindInt ? wide_t'($signed(value_i)) : wide_t'(value_i)) << Step.added;
  assign floor = sum >>> Step.dropped;
  assign negative = sum[Bits-1];
  assign half = (sum & Half) != '0;
  assign more = (sum & BelowHalf) != '0;

  always_comb begin
    case (Step.quantization)
      ApTrnZero:   up = negative && (half || more);
      ApRnd:       up = half;
      ApRndZero:   up = half && (more || negative);
      ApRndMinInf: up = half && more;
      ApRndInf:    up = half && (more || !negative);
      ApRndConv:   up = half && (more || floor[0]);
      default:     up = 1'b0;
    endcase
  end

  always_ff @(posedge clk_i) rounded_q <= floor + wide_t'({1'b0, up});

  logic below, fits;
  kept_t kept_q;

  assign below = rounded_q[Bits-1];
  assign fits = (OutSigned || !below) && ((below ? ~rounded_q : rounded_q) & ~Most) == '0
      && !(Symmetric && kept_t'(rounded_q) == kept_t'(~Most));

  always_ff @(posedge clk_i) begin
    if (fits || Step.overflow == ApWrap) kept_q <= kept_t'(rounded_q);
    else if (Step.overflow == ApSatZero) kept_q <= '0;
    else kept_q <= below ? kept_t'(Least) : kept_t'(Most);
  end

  assign value_o = OutSigned ? Out.bits'($signed(kept_q)) : Out.bits'(kept_q);
endmodule
