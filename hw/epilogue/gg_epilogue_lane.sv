// Turns one finished sum into one element of C, through the stages that are built in. value_o
// follows the inputs by epilogue_latency. gg_stage_pkg explains the port.
module gg_epilogue_lane
  import gg_format_pkg::*;
  import gg_stage_pkg::*;
#(
  parameter  arith_t              Arith  = DefaultArith,
  parameter  gg_ram_pkg::fabric_e Fabric = gg_ram_pkg::FabricAny,
  localparam format_t             In     = Arith.acc,
  localparam format_t             Out    = Arith.out
) (
  input  logic                clk_i,
  input  settings_t           settings_i,
  input  operands_t           operands_i,
  input  logic [In.bits-1:0]  value_i,
  output logic [Out.bits-1:0] value_o
);
  logic unused;
  assign unused = ^{settings_i, operands_i, Fabric};

  localparam steps_t Built = Arith.epilogue;
  localparam format_t Last = last_format(Arith);
  localparam bit NeedsMultiplyAdd = Built.scale || Built.bias || Built.requantize;

  if (Arith.epilogue_latency != finished_at(Arith)) begin : g_bad_latency
    $fatal(1, "epilogue_latency is not the latency of the steps built in");
  end
  if (NeedsMultiplyAdd && !is_multiply_add(Arith)) begin : g_bad_steps
    $fatal(1, "scale, bias and requantize need multiply and add as the operators");
  end
  if (Built.dequantize && (Built.requantize || Built.accumulate)) begin : g_bad_dequantize
    $fatal(1, "dequantize goes with neither requantize nor accumulate");
  end
  if (has_byte_steps(Arith) && !(Built.requantize && Out.bits == 8)) begin : g_bad_bytes
    $fatal(1, "table and residual need requantize, and a C of bytes");
  end

  logic [In.bits-1:0] entered, scaled, accumulated, biased;
  logic [Last.bits-1:0] dequantized, rectified;
  logic [Out.bits-1:0] converted, looked_up, added;

  gg_fast_delay #(.Width(In.bits), .Cycles(entered_at(Arith))) u_enter (
    .clk_i, .data_i(value_i), .data_o(entered)
  );

  if (Built.scale) begin : g_scale
    gg_stage_scale #(.Arith(Arith)) u_stage (
      .clk_i, .settings_i, .operands_i, .value_i(entered), .value_o(scaled)
    );
  end else begin : g_no_scale
    assign scaled = entered;
  end

  if (Built.accumulate) begin : g_accumulate
    gg_stage_accumulate #(.Arith(Arith)) u_stage (
      .clk_i, .settings_i, .operands_i, .value_i(scaled), .value_o(accumulated)
    );
  end else begin : g_no_accumulate
    assign accumulated = scaled;
  end

  if (Built.bias) begin : g_bias
    gg_stage_bias #(.Arith(Arith)) u_stage (
      .clk_i, .settings_i, .operands_i, .value_i(accumulated), .value_o(biased)
    );
  end else begin : g_no_bias
    assign biased = accumulated;
  end

  if (Built.dequantize) begin : g_dequantize
    gg_stage_dequantize #(.Arith(Arith)) u_stage (
      .clk_i, .settings_i, .operands_i, .value_i(biased), .value_o(dequantized)
    );
  end else begin : g_no_dequantize
    assign dequantized = biased;
  end

  if (Built.relu && !Built.requantize) begin : g_relu
    gg_stage_relu #(.Arith(Arith)) u_stage (
      .clk_i, .settings_i, .operands_i, .value_i(dequantized), .value_o(rectified)
    );
  end else begin : g_no_relu
    assign rectified = dequantized;
  end

  if (Built.requantize) begin : g_requantize
    gg_stage_requantize #(.Arith(Arith)) u_stage (
      .clk_i, .settings_i, .operands_i, .value_i(rectified), .value_o(converted)
    );
  end else if (Arith.quantizer.width != 0) begin : g_quantize
    gg_stage_quantize #(.Arith(Arith)) u_stage (.clk_i, .value_i(rectified), .value_o(converted));
  end else begin : g_convert
    gg_convert #(.From(Last), .To(Out)) u_out (.clk_i, .value_i(rectified), .value_o(converted));
  end

  if (Built.lookup) begin : g_table
    gg_stage_table #(.Fabric(Fabric)) u_stage (
      .clk_i, .settings_i, .operands_i, .value_i(converted), .value_o(looked_up)
    );
  end else begin : g_no_table
    assign looked_up = converted;
  end

  if (Built.residual) begin : g_residual
    gg_stage_residual #(.Arith(Arith)) u_stage (
      .clk_i, .settings_i, .operands_i, .value_i(looked_up), .value_o(added)
    );
  end else begin : g_no_residual
    assign added = looked_up;
  end

  if (Built.relu && has_byte_steps(Arith)) begin : g_byte_relu
    gg_stage_byte_relu #(.Arith(Arith)) u_stage (.clk_i, .settings_i, .value_i(added), .value_o);
  end else begin : g_no_byte_relu
    assign value_o = added;
  end
endmodule
