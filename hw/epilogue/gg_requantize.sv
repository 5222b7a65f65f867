// saturate(round(value * multiplier / 2^shift) + zero), exactly, with an optional ReLU at zero.
// It takes four cycles after the product, or five with RoundTfliteDouble.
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
  localparam int unsigned Bits = larger(From.bits, 32) + 32;  // holds every product
  typedef logic signed [Bits-1:0] wide_t;

  if (From.kind == KindFloat) begin : g_bad_format
    $fatal(1, "requantize takes integers");
  end

  logic [From.bits+31:0] narrow_product;
  wide_t product;
  logic [5:0] product_shift;

  gg_wide_mul #(.ABits(From.bits), .ASigned(From.kind == KindInt)) u_mul (
    .clk_i, .a_i(value_i), .b_i(multiplier_i), .product_o(narrow_product)
  );
  gg_fast_delay #(.Width(6), .Cycles(gg_stage_pkg::wide_mul_latency(From))) u_shift (
    .clk_i, .data_i(shift_i), .data_o(product_shift)
  );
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
    assign high = saturated ? wide_t'(32'h7fff_ffff)
                            : (product >>> 31) + wide_t'({1'b0, product[30]});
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

  // ---- The shift: by whole bytes, and then by bits. One bit below the point is kept. ----

  logic signed [Bits:0] doubled, coarse_q, fine;
  logic [6:0] dropped_bytes;
  logic [2:0] fine_shift_q;
  logic dropped_q, tie_down_q;

  assign doubled = {scaled, 1'b0};
  for (genvar i = 0; i < 7; i++) begin : g_byte
    assign dropped_bytes[i] = shift[5:3] > i && doubled[8*i+:8] != 0;
  end

  always_ff @(posedge clk_i) begin
    coarse_q     <= doubled >>> {shift[5:3], 3'b000};
    dropped_q    <= dropped_bytes != 0;
    fine_shift_q <= shift[2:0];
    tie_down_q   <= tie_down;
  end

  // A value that needs more than Kept bits before the fine shift saturates whatever zero_i is. One
  // bit then stands for all the high ones, which keeps the adder short.
  localparam int unsigned Kept = smaller(larger(To.bits, 32) + 8, Bits - 1);
  localparam format_t Sum = '{kind: KindInt, bits: Kept + 3, default: '0};

  logic signed [Kept+1:0] floor_q;
  logic [Sum.bits-1:0] sum_q;
  logic negative, high_bit, above_half, round_up, round_up_q, unused_high_bits;

  assign fine = coarse_q >>> fine_shift_q;
  assign unused_high_bits = ^fine;
  assign negative = coarse_q[Bits];
  assign high_bit = negative ? &coarse_q[Bits:Kept+1] : |coarse_q[Bits:Kept+1];
  assign above_half = dropped_q || (coarse_q[7:0] & ~(8'hff << fine_shift_q)) != 0;
  assign round_up = fine[0] && (above_half || (Rounding == RoundHalfEven ? fine[1] : !tie_down_q));

  always_ff @(posedge clk_i) begin
    {floor_q, round_up_q} <= relu_i && negative ? '0 : {negative, high_bit, fine[Kept:1], round_up};
    sum_q <= Sum.bits'(floor_q) + Sum.bits'($signed(zero_i)) + Sum.bits'(round_up_q);
  end

  gg_convert #(.From(Sum), .To(To), .Cycles(1)) u_saturate (.clk_i, .value_i(sum_q), .value_o);
endmodule
