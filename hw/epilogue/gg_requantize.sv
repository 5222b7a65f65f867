// saturate(round(value * multiplier / 2^shift) + zero), exactly, with an optional ReLU at zero.
// It takes 7 cycles, or 8 with RoundTfliteDouble.
module gg_requantize
  import gg_format_pkg::*;
#(
  parameter format_t   From     = Int32,
  parameter format_t   To       = Int8,
  parameter rounding_e Rounding = RoundHalfEven
) (
  input  logic                 clk_i,
  input  logic [From.bits-1:0] value_i,
  input  logic [31:0]          multiplier_i,
  input  logic [5:0]           shift_i,
  input  logic [31:0]          zero_i,  // constant during a run
  input  logic                 relu_i,  // likewise
  output logic [To.bits-1:0]   value_o
);
  // Every intermediate value fits this format.
  localparam int unsigned Bits = larger(From.bits, 32) + 32;
  localparam format_t Wide = '{kind: KindInt, bits: Bits, default: '0};
  typedef logic signed [Bits-1:0] wide_t;

  if (From.kind == KindFloat) begin : g_bad_format
    $fatal(1, "requantize takes integers");
  end

  logic [From.bits-1:0] value_q;
  logic [31:0] multiplier_q;
  logic [From.bits+31:0] narrow_product;
  wide_t product;
  logic [5:0] product_shift;

  always_ff @(posedge clk_i) begin
    value_q      <= value_i;
    multiplier_q <= multiplier_i;
  end
  gg_int_mul #(
    .ABits(From.bits), .BBits(32), .ASigned(From.kind == KindInt), .BSigned(1'b1)
  ) u_mul (.clk_i, .a_i(value_q), .b_i(multiplier_q), .product_o(narrow_product));
  gg_delay #(.Width(6), .Cycles(3)) u_shift (.clk_i, .data_i(shift_i), .data_o(product_shift));
  assign product = Bits'($signed(narrow_product));

  // What is left to round, by how many bits, and whether a tie then goes down.
  wide_t scaled;
  logic [5:0] shift;
  logic tie_down;

  if (Rounding == RoundTfliteDouble) begin : g_twice
    // gemmlowp rounds half up by 31 bits, which saturates for the square of the least int32, and
    // then by the rest with ties away from zero.
    logic twice, saturated;
    wide_t high;
    assign twice = product_shift >= 6'd31;
    assign saturated = From == Int32 && product[63:62] == 2'b01;
    assign high = saturated ? wide_t'(32'h7fff_ffff) : (product >>> 31) + wide_t'({1'b0, product[30]});
    always_ff @(posedge clk_i) begin
      scaled   <= twice ? high : product;
      shift    <= twice ? product_shift - 6'd31 : product_shift;
      tie_down <= twice && product < 0;
    end
  end else begin : g_once
    assign scaled   = product;
    assign shift    = product_shift;
    assign tie_down = 1'b0;
  end

  logic [63:0] doubled;
  wide_t floor_q, rounded_q, offset_q;
  logic half_q, above_half_q, tie_down_q, round_up;

  assign doubled = {scaled[62:0], 1'b0};  // bit `shift` of this is worth one half
  assign round_up = half_q && (above_half_q || (Rounding == RoundHalfEven ? floor_q[0]
                                                                          : !tie_down_q));
  always_ff @(posedge clk_i) begin
    floor_q      <= scaled >>> shift;
    half_q       <= doubled[shift];
    above_half_q <= (doubled & ~({64{1'b1}} << shift)) != '0;
    tie_down_q   <= tie_down;
    rounded_q    <= relu_i && floor_q < 0 ? '0 : floor_q + Bits'(round_up);
    offset_q     <= rounded_q + Bits'($signed(zero_i));
  end

  gg_convert #(.From(Wide), .To(To), .Cycles(1)) u_saturate (
    .clk_i, .value_i(offset_q), .value_o
  );
endmodule
