// What each integer lane adds to its sum: k_width results of map_op, reduced in the DSP blocks or
// by a tree. Every integer reduction is associative, so either gives what the loop over k would.
module gg_int_terms
  import gg_format_pkg::*;
  import gg_lane_pkg::*;
#(
  parameter  arith_t      Arith  = DefaultArith,
  parameter  int unsigned Lanes  = 2,
  localparam int unsigned KWidth = Arith.k_width
) (
  input  logic                                               clk_i,
  input  logic            [KWidth*Arith.a.bits-1:0]          a_i,  // both as gg_skew leaves them
  input  logic [Lanes-1:0][KWidth*b_operand_bits(Arith)-1:0] b_i,
  input  logic            [KWidth-1:0]                       live_i,
  output logic [Arith.acc.bits-1:0]                          term_o[Lanes]
);
  if (Arith.cascade != 0) begin : g_cascades
    logic unused_live;
    assign unused_live = ^live_i;
    gg_int_cascades #(.Arith(Arith), .Lanes(Lanes)) u_cascades (.clk_i, .a_i, .b_i, .term_o);
  end else begin : g_tree
    gg_int_tree #(.Arith(Arith), .Lanes(Lanes)) u_tree (.clk_i, .a_i, .b_i, .live_i, .term_o);
  end
endmodule
