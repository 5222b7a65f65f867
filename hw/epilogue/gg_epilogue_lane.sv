// Turns one finished sum into one element of C: scale, accumulate, bias, requantize or dequantize,
// ReLU, and the conversion to the output format. Free-running; out_o follows its inputs by
// epilogue_latency.
//
// A step that is built in but switched off gets the operand that changes nothing, so that no step
// needs a bypass as long as itself.
module gg_epilogue_lane
  import gg_format_pkg::*;
#(
  parameter  arith_t      Arith   = DefaultArith,
  localparam int unsigned AccBits = Arith.acc.bits,
  localparam int unsigned OutBits = Arith.out.bits
) (
  input  logic               clk_i,
  // Constant during a run.
  input  steps_t             steps_i,
  input  logic [AccBits-1:0] alpha_i,
  input  logic [AccBits-1:0] beta_i,
  input  logic [31:0]        c_zero_i,
  // One set per cycle.
  input  logic [AccBits-1:0] acc_i,
  input  logic [OutBits-1:0] old_i,
  input  logic [AccBits-1:0] bias_i,
  input  logic [31:0]        multiplier_i,
  input  logic [5:0]         shift_i,
  input  logic [31:0]        row_scale_i,
  input  logic [31:0]        column_scale_i,
  output logic [OutBits-1:0] out_o
);
  typedef logic [AccBits-1:0] acc_t;

  localparam format_t Acc = Arith.acc;
  localparam steps_t Built = Arith.epilogue;
  // What the value is in when it reaches ReLU.
  localparam format_t Last = Built.dequantize ? Float32 : Acc;
  localparam bit HasBeta = Arith.map_op == OpMultiply && Arith.reduce_op == OpAdd;
  // For floats it is -0, not +0, that leaves every sum as it is.
  localparam acc_t AddsNothing = acc_t'(Acc.kind == KindFloat) << (AccBits - 1);
  localparam acc_t ReducesNothing = Arith.reduce_op == OpAdd ? AddsNothing : acc_t'(Arith.identity);

  // The cycle in which each value is ready.
  localparam int unsigned MulCycles = operator_latency(OpMultiply, Acc);
  localparam int unsigned EnteredAt = Built != '0 ? 1 : 0;
  localparam int unsigned ScaledAt = EnteredAt + (Built.scale ? MulCycles : 0);
  localparam int unsigned OldAt = 2 + convert_latency(Arith.out, Acc) + (HasBeta ? MulCycles : 0);
  localparam int unsigned SummedAt = Built.accumulate ? OldAt + Arith.reduce_latency : ScaledAt;
  localparam int unsigned BiasedAt = SummedAt + (Built.bias ? operator_latency(OpAdd, Acc) : 0);
  localparam int unsigned FloatMulCycles = operator_latency(OpMultiply, Float32);
  localparam int unsigned FloatAt = BiasedAt + 4;
  localparam int unsigned ScalesAt = 1 + FloatMulCycles;
  localparam int unsigned FactorsAt = larger(FloatAt, ScalesAt);
  localparam int unsigned LastAt = Built.dequantize ? FactorsAt + FloatMulCycles : BiasedAt;
  localparam int unsigned OutAt = LastAt + (Built.requantize ?
      7 + 32'(Arith.rounding == RoundTfliteDouble) :
      32'(Built.relu) + convert_latency(Last, Arith.out));

  if (Arith.epilogue_latency != OutAt) begin : g_bad_latency
    $fatal(1, "epilogue_latency is not the latency of the steps built in");
  end
  if (!HasBeta && (Built.scale || Built.bias || Built.requantize)) begin : g_bad_steps
    $fatal(1, "scale, bias and requantize need multiply and add as the operators");
  end
  if (Built.dequantize && (Built.requantize || Built.accumulate)) begin : g_bad_dequantize
    $fatal(1, "dequantize goes with neither requantize nor accumulate");
  end

  // Which inputs are read depends on the steps built in.
  logic unused;
  assign unused = ^{steps_i, alpha_i, beta_i, c_zero_i, old_i, bias_i, multiplier_i, shift_i,
                    row_scale_i, column_scale_i};

  acc_t entered, scaled, summed, biased;
  logic [Last.bits-1:0] last;

  gg_delay #(.Width(AccBits), .Cycles(EnteredAt)) u_enter (
    .clk_i, .data_i(acc_i), .data_o(entered)
  );

  if (Built.scale) begin : g_scale
    acc_t alpha_q;
    always_ff @(posedge clk_i) alpha_q <= steps_i.scale ? alpha_i : acc_t'(one(Acc));
    gg_operator #(.Op(OpMultiply), .Format(Acc)) u_scale (
      .clk_i, .x_i(alpha_q), .y_i(entered), .result_o(scaled)
    );
  end else begin : g_no_scale
    assign scaled = entered;
  end

  if (Built.accumulate) begin : g_accumulate
    logic [OutBits-1:0] old_q;
    acc_t converted, weighted, term_q, waited;

    always_ff @(posedge clk_i) old_q <= old_i;
    gg_convert #(.From(Arith.out), .To(Acc)) u_old (.clk_i, .value_i(old_q), .value_o(converted));
    if (HasBeta) begin : g_beta
      acc_t beta_q;
      always_ff @(posedge clk_i) beta_q <= beta_i;
      gg_operator #(.Op(OpMultiply), .Format(Acc)) u_beta (
        .clk_i, .x_i(beta_q), .y_i(converted), .result_o(weighted)
      );
    end else begin : g_no_beta
      assign weighted = converted;
    end
    always_ff @(posedge clk_i) term_q <= steps_i.accumulate ? weighted : ReducesNothing;

    gg_delay #(.Width(AccBits), .Cycles(OldAt - ScaledAt)) u_wait (
      .clk_i, .data_i(scaled), .data_o(waited)
    );
    gg_operator #(.Op(Arith.reduce_op), .Format(Acc)) u_accumulate (
      .clk_i, .x_i(term_q), .y_i(waited), .result_o(summed)
    );
  end else begin : g_no_accumulate
    assign summed = scaled;
  end

  if (Built.bias) begin : g_bias
    acc_t bias;
    gg_delay #(.Width(AccBits), .Cycles(SummedAt)) u_wait (
      .clk_i, .data_i(steps_i.bias ? bias_i : AddsNothing), .data_o(bias)
    );
    gg_operator #(.Op(OpAdd), .Format(Acc)) u_bias (
      .clk_i, .x_i(summed), .y_i(bias), .result_o(biased)
    );
  end else begin : g_no_bias
    assign biased = summed;
  end

  if (Built.dequantize) begin : g_dequantize
    localparam logic [31:0] One = 32'(one(Float32));
    logic [31:0] row_scale_q, column_scale_q, scales, converted, x, y;

    always_ff @(posedge clk_i) begin
      row_scale_q    <= steps_i.dequantize ? row_scale_i : One;
      column_scale_q <= steps_i.dequantize ? column_scale_i : One;
    end
    gg_operator #(.Op(OpMultiply), .Format(Float32)) u_scales (
      .clk_i, .x_i(row_scale_q), .y_i(column_scale_q), .result_o(scales)
    );
    gg_int_to_float #(.From(Acc)) u_float (.clk_i, .value_i(biased), .value_o(converted));

    gg_delay #(.Width(32), .Cycles(FactorsAt - FloatAt)) u_wait_sum (
      .clk_i, .data_i(converted), .data_o(x)
    );
    gg_delay #(.Width(32), .Cycles(FactorsAt - ScalesAt)) u_wait_scales (
      .clk_i, .data_i(scales), .data_o(y)
    );
    gg_operator #(.Op(OpMultiply), .Format(Float32)) u_dequantize (
      .clk_i, .x_i(x), .y_i(y), .result_o(last)
    );
  end else begin : g_no_dequantize
    assign last = biased;
  end

  if (Built.requantize) begin : g_requantize
    logic [31:0] multiplier, zero_q;
    logic [5:0] shift;
    always_ff @(posedge clk_i) zero_q <= steps_i.requantize ? c_zero_i : '0;
    gg_delay #(.Width(38), .Cycles(BiasedAt)) u_wait (
      .clk_i,
      .data_i(steps_i.requantize ? {shift_i, multiplier_i} : {6'd0, 32'd1}),
      .data_o({shift, multiplier})
    );
    gg_requantize #(.From(Acc), .To(Arith.out), .Rounding(Arith.rounding)) u_requantize (
      .clk_i, .value_i(last), .multiplier_i(multiplier), .shift_i(shift), .zero_i(zero_q),
      .relu_i(Built.relu && steps_i.relu), .value_o(out_o)
    );
  end else begin : g_convert
    typedef logic [Last.bits-1:0] last_t;
    last_t rectified;
    if (Built.relu) begin : g_relu
      localparam last_t Infinity = last_t'((1 << Last.exp_bits) - 1) << man_bits(Last);
      logic negative, nan;
      assign negative = Last.kind != KindUint && last[Last.bits-1];
      assign nan = Last.kind == KindFloat && {1'b0, last[Last.bits-2:0]} > Infinity;
      always_ff @(posedge clk_i) rectified <= steps_i.relu && negative && !nan ? '0 : last;
    end else begin : g_no_relu
      assign rectified = last;
    end
    gg_convert #(.From(Last), .To(Arith.out)) u_out (.clk_i, .value_i(rectified), .value_o(out_o));
  end
endmodule
