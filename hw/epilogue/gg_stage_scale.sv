// Multiplies a sum by alpha.
module gg_stage_scale
  import gg_format_pkg::*;
  import gg_stage_pkg::*;
#(
  parameter  arith_t  Arith = DefaultArith,
  localparam format_t In    = Arith.acc,
  localparam format_t Out   = Arith.acc
) (
  input  logic                clk_i,
  input  settings_t           settings_i,
  input  operands_t           operands_i,
  input  logic [In.bits-1:0]  value_i,
  output logic [Out.bits-1:0] value_o
);
  logic unused;
  assign unused = ^{settings_i, operands_i};

  logic [In.bits-1:0] alpha_q;

  always_ff @(posedge clk_i) begin
    alpha_q <= In.bits'(settings_i.steps.scale ? settings_i.alpha : one(In));
  end
  gg_operator #(.Op(OpMultiply), .Format(In)) u_scale (
    .clk_i, .x_i(alpha_q), .y_i(value_i), .result_o(value_o)
  );
endmodule
