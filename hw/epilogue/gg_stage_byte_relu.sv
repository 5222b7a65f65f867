// The ReLU after the table or the residual. It clamps at the zero point that was added last.
module gg_stage_byte_relu
  import gg_format_pkg::*;
  import gg_stage_pkg::*;
#(
  parameter arith_t Arith = DefaultByteArith
) (
  input  logic       clk_i,
  input  settings_t  settings_i,
  input  logic [7:0] value_i,
  output logic [7:0] value_o
);
  localparam logic [7:0] Least = Arith.out.kind == KindInt ? 8'h80 : 8'h00;

  logic [7:0] c_zero, floor_q;
  logic unused;

  assign unused = ^settings_i;

  gg_convert #(.From(Int32), .To(Arith.out)) u_c_zero (
    .clk_i, .value_i(settings_i.c_zero), .value_o(c_zero)
  );

  always_ff @(posedge clk_i) begin
    if (!settings_i.steps.relu) floor_q <= Least;
    else if (Arith.epilogue.residual && settings_i.steps.residual) floor_q <= settings_i.sum_zero;
    else floor_q <= settings_i.steps.requantize ? c_zero : '0;

    value_o <= (value_i ^ Least) < (floor_q ^ Least) ? floor_q : value_i;
  end
endmodule
