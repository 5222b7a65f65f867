// Replaces a negative value by zero. A NaN passes.
module gg_stage_relu
  import gg_format_pkg::*;
  import gg_stage_pkg::*;
#(
  parameter  arith_t  Arith = DefaultArith,
  localparam format_t In    = last_format(Arith),
  localparam format_t Out   = In
) (
  input  logic                clk_i,
  input  settings_t           settings_i,
  input  operands_t           operands_i,
  input  logic [In.bits-1:0]  value_i,
  output logic [Out.bits-1:0] value_o
);
  logic unused;
  assign unused = ^{settings_i, operands_i};

  typedef logic [In.bits-1:0] value_t;

  localparam value_t Infinity = value_t'((1 << In.exp_bits) - 1) << man_bits(In);

  logic negative, nan;

  assign negative = In.kind != KindUint && value_i[In.bits-1];
  assign nan = In.kind == KindFloat && {1'b0, value_i[In.bits-2:0]} > Infinity;
  always_ff @(posedge clk_i) value_o <= settings_i.steps.relu && negative && !nan ? '0 : value_i;
endmodule
