// Turns an integer sum into a float32, times the scales of its row and its column.
module gg_stage_dequantize
  import gg_format_pkg::*;
  import gg_stage_pkg::*;
#(
  parameter  arith_t  Arith = DefaultArith,
  localparam format_t In    = Arith.acc,
  localparam format_t Out   = Float32
) (
  input  logic                clk_i,
  input  settings_t           settings_i,
  input  operands_t           operands_i,
  input  logic [In.bits-1:0]  value_i,
  output logic [Out.bits-1:0] value_o
);
  logic unused;
  assign unused = ^{settings_i, operands_i};

  localparam logic [31:0] One = 32'(one(Float32));
  localparam int unsigned FloatAt = biased_at(Arith) + 4;
  localparam int unsigned ScalesAt = 1 + operator_latency(OpMultiply, Float32);
  localparam int unsigned FactorsAt = larger(FloatAt, ScalesAt);

  logic [31:0] row_scale_q, column_scale_q, scales, converted, x, y;

  always_ff @(posedge clk_i) begin
    row_scale_q    <= settings_i.steps.dequantize ? operands_i.row_scale : One;
    column_scale_q <= settings_i.steps.dequantize ? operands_i.column_scale : One;
  end
  gg_operator #(.Op(OpMultiply), .Format(Float32)) u_scales (
    .clk_i, .x_i(row_scale_q), .y_i(column_scale_q), .result_o(scales)
  );
  gg_int_to_float #(.From(In)) u_float (.clk_i, .value_i, .value_o(converted));

  gg_delay #(.Width(32), .Cycles(FactorsAt - FloatAt)) u_wait_sum (
    .clk_i, .data_i(converted), .data_o(x)
  );
  gg_delay #(.Width(32), .Cycles(FactorsAt - ScalesAt)) u_wait_scales (
    .clk_i, .data_i(scales), .data_o(y)
  );
  gg_operator #(.Op(OpMultiply), .Format(Float32)) u_dequantize (
    .clk_i, .x_i(x), .y_i(y), .result_o(value_o)
  );
endmodule
