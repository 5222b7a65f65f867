// Adds its column's bias to a sum.
module gg_stage_bias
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

  logic [In.bits-1:0] bias;

  gg_fast_delay #(.Width(In.bits), .Cycles(accumulated_at(Arith))) u_wait (
    .clk_i,
    .data_i(In.bits'(settings_i.steps.bias ? operands_i.bias : adds_nothing(In))),
    .data_o(bias)
  );
  gg_operator #(.Op(OpAdd), .Format(In)) u_bias (
    .clk_i, .x_i(value_i), .y_i(bias), .result_o(value_o)
  );
endmodule
