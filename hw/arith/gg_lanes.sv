// The arithmetic of one PE: acc_o = reduce_op(acc_i, map_op(a, b)) in every lane, over k_width
// values of k at once. All lanes share a.
//
// Free-running. The operands come from gg_prepare. If they enter that in cycle t, they and live_i
// are due here prepare_latency(Arith) cycles later, and acc_i in cycle t + map_latency. acc_o
// follows reduce_latency cycles after that.
module gg_lanes
  import gg_format_pkg::*;
  import gg_lane_pkg::*;
#(
  parameter  arith_t      Arith   = DefaultArith,
  parameter  int unsigned Lanes   = 2,
  localparam int unsigned ABits   = a_chain_bits(Arith),
  localparam int unsigned BBits   = b_chain_bits(Arith),
  localparam int unsigned AccBits = Arith.acc.bits
) (
  input  logic                          clk_i,
  input  logic            [ABits-1:0]   a_i,
  input  logic [Lanes-1:0][BBits-1:0]   b_i,
  input  logic [Arith.k_width-1:0]      live_i,  // low past the end of K, where b is 0
  input  logic [Lanes-1:0][AccBits-1:0] acc_i,
  output logic [Lanes-1:0][AccBits-1:0] acc_o
);
  if (Arith.map_latency != prepare_latency(Arith) + term_latency(Arith)) begin : g_bad_map_latency
    $fatal(1, "map_latency is not the latency from the operands to a term");
  end
  if (Arith.reduce_latency != operator_latency(Arith.reduce_op, Arith.acc)) begin : g_bad_latency
    $fatal(1, "reduce_latency is not the latency of reduce_op");
  end

  logic [ABits-1:0] a;
  logic [AccBits-1:0] term[Lanes];

  gg_skew #(.Arith(Arith), .IsB(1'b0)) u_skew (.clk_i, .operands_i(a_i), .operands_o(a));

  if (is_fused(Arith)) begin : g_fused
    gg_dot_terms #(.Arith(Arith), .Lanes(Lanes)) u_terms (
      .clk_i, .a_i(a), .b_i, .live_i, .term_o(term)
    );
  end else if (Arith.acc.kind == KindFloat) begin : g_float
    logic unused_live;
    assign unused_live = ^live_i;
    gg_fp_terms #(.Arith(Arith), .Lanes(Lanes)) u_terms (.clk_i, .a_i(a), .b_i, .term_o(term));
  end else begin : g_int
    gg_int_terms #(.Arith(integer_part(Arith)), .Lanes(Lanes)) u_terms (
      .clk_i, .a_i(a), .b_i, .live_i, .term_o(term)
    );
  end

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    gg_operator #(.Op(Arith.reduce_op), .Format(Arith.acc)) u_reduce (
      .clk_i, .x_i(acc_i[lane]), .y_i(term[lane]), .result_o(acc_o[lane])
    );
  end
endmodule
