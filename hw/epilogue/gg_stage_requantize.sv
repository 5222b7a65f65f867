// Turns a sum into the output format by its column's multiplier and shift. It includes ReLU,
// between the rounding and the zero point, unless further steps come first.
module gg_stage_requantize
  import gg_format_pkg::*;
  import gg_stage_pkg::*;
#(
  parameter  arith_t  Arith = DefaultArith,
  localparam format_t In    = Arith.acc,
  localparam format_t Out   = Arith.out
) (
  input  logic                clk_i,
  input  settings_t           settings_i,
  input  operands_t           operands_i,
  input  logic [In.bits-1:0]  value_i,
  output logic [Out.bits-1:0] value_o
);
  logic unused;
  assign unused = ^{settings_i, operands_i};

  logic [31:0] multiplier, zero_q;
  logic [5:0] shift;
  logic is_on;

  assign is_on = settings_i.steps.requantize;
  always_ff @(posedge clk_i) zero_q <= is_on ? settings_i.c_zero : '0;

  gg_delay #(.Width(38), .Cycles(biased_at(Arith))) u_wait (
    .clk_i,
    .data_i(is_on ? {operands_i.shift, operands_i.multiplier} : {6'd0, 32'd1}),
    .data_o({shift, multiplier})
  );
  gg_requantize #(.From(In), .To(Out), .Rounding(Arith.rounding)) u_requantize (
    .clk_i, .value_i, .multiplier_i(multiplier), .shift_i(shift), .zero_i(zero_q),
    .relu_i(Arith.epilogue.relu && !has_byte_steps(Arith) && settings_i.steps.relu), .value_o
  );
endmodule
