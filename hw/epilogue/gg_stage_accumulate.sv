// Reduces a sum with the old C, which beta weighs where the operators are multiply and add.
module gg_stage_accumulate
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

  typedef logic [In.bits-1:0] acc_t;

  localparam acc_t Neutral = acc_t'(Arith.reduce_op == OpAdd ? adds_nothing(In) : Arith.identity);
  localparam int unsigned Wait = old_term_at(Arith) - scaled_at(Arith);

  logic [Arith.out.bits-1:0] old_q;
  acc_t converted, weighted, term_q, waited;

  always_ff @(posedge clk_i) old_q <= operands_i.old[Arith.out.bits-1:0];
  gg_convert #(.From(Arith.out), .To(In)) u_old (.clk_i, .value_i(old_q), .value_o(converted));

  if (is_multiply_add(Arith)) begin : g_beta
    acc_t beta_q;
    always_ff @(posedge clk_i) beta_q <= acc_t'(settings_i.beta);
    gg_operator #(.Op(OpMultiply), .Format(In)) u_beta (
      .clk_i, .x_i(beta_q), .y_i(converted), .result_o(weighted)
    );
  end else begin : g_no_beta
    assign weighted = converted;
  end
  always_ff @(posedge clk_i) term_q <= settings_i.steps.accumulate ? weighted : Neutral;

  gg_fast_delay #(.Width(In.bits), .Cycles(Wait)) u_wait (
    .clk_i, .data_i(value_i), .data_o(waited)
  );
  gg_operator #(.Op(Arith.reduce_op), .Format(In)) u_accumulate (
    .clk_i, .x_i(term_q), .y_i(waited), .result_o(value_o)
  );
endmodule
