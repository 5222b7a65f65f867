// The arithmetic of one PE: acc_o = reduce_op(acc_i, map_op(a, b)) in every lane, over k_width
// values of k at once. All lanes share a.
//
// Free-running. With a_i, b_i and live_i in cycle t, acc_i is due in cycle t + map_latency and
// acc_o follows reduce_latency cycles after that.
module gg_lanes
  import gg_format_pkg::*;
#(
  parameter  arith_t      Arith   = DefaultArith,
  parameter  int unsigned Lanes   = 2,
  localparam int unsigned KWidth  = Arith.k_width,
  localparam int unsigned ABits   = Arith.a.bits,
  localparam int unsigned BBits   = Arith.b.bits,
  localparam int unsigned AccBits = Arith.acc.bits
) (
  input  logic                                    clk_i,
  input  logic            [KWidth-1:0][ABits-1:0] a_i,
  input  logic [Lanes-1:0][KWidth-1:0][BBits-1:0] b_i,
  input  logic            [KWidth-1:0]            live_i,  // low past the end of K, where b is 0
  input  logic [Lanes-1:0][AccBits-1:0]           acc_i,
  output logic [Lanes-1:0][AccBits-1:0]           acc_o
);
  if (Arith.reduce_latency != operator_latency(Arith.reduce_op, Arith.acc)) begin : g_bad_latency
    $fatal(1, "reduce_latency is not the latency of reduce_op");
  end

  logic [AccBits-1:0] term[Lanes];

  if (Arith.acc.kind == KindFloat) begin : g_float
    logic unused_live;
    assign unused_live = ^live_i;
    gg_fp_terms #(.Arith(Arith), .Lanes(Lanes)) u_terms (.clk_i, .a_i, .b_i, .term_o(term));
  end else begin : g_int
    gg_int_terms #(.Arith(Arith), .Lanes(Lanes)) u_terms (
      .clk_i, .a_i, .b_i, .live_i, .term_o(term)
    );
  end

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    gg_operator #(.Op(Arith.reduce_op), .Format(Arith.acc)) u_reduce (
      .clk_i, .x_i(acc_i[lane]), .y_i(term[lane]), .result_o(acc_o[lane])
    );
  end
endmodule
