// What each float lane of k_width 1 adds to its sum: map_op(a, b), rounded to the accumulator's format.
module gg_fp_terms
  import gg_format_pkg::*;
#(
  parameter arith_t Arith = '{
      a: Float16, b: Float16, acc: Float32, map_op: OpMultiply, reduce_op: OpAdd,
      rounding: RoundHalfEven, k_width: 1, default: '0
  },
  parameter int unsigned Lanes = 2
) (
  input  logic                               clk_i,
  input  logic            [Arith.a.bits-1:0] a_i,
  input  logic [Lanes-1:0][Arith.b.bits-1:0] b_i,
  output logic          [Arith.acc.bits-1:0] term_o[Lanes]
);
  localparam int unsigned WidenCycles = gg_lane_pkg::widen_latency(Arith);

  if (Arith.map_op == OpMultiply) begin : g_multiply
    gg_fp_mul #(.A(Arith.a), .B(Arith.b), .Product(Arith.acc), .Count(Lanes)) u_mul (
      .clk_i, .a_i, .b_i, .product_o(term_o)
    );
  end else begin : g_widened
    logic [Arith.acc.bits-1:0] a;
    gg_convert #(.From(Arith.a), .To(Arith.acc), .Cycles(WidenCycles)) u_widen_a (
      .clk_i, .value_i(a_i), .value_o(a)
    );
    for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
      logic [Arith.acc.bits-1:0] b;
      gg_convert #(.From(Arith.b), .To(Arith.acc), .Cycles(WidenCycles)) u_widen_b (
        .clk_i, .value_i(b_i[lane]), .value_o(b)
      );
      gg_operator #(.Op(Arith.map_op), .Format(Arith.acc)) u_map (
        .clk_i, .x_i(a), .y_i(b), .result_o(term_o[lane])
      );
    end
  end
endmodule
