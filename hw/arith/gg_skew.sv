// Delays each part of a group's operands to the cycle in which the lanes use it. B passes one of
// these ahead of the chain, so that no multiplier needs a delay line of its own.
module gg_skew
  import gg_format_pkg::*;
  import gg_lane_pkg::*;
#(
  parameter  arith_t      Arith     = DefaultFusedArith,
  parameter  bit          IsB       = 1'b0,
  localparam int unsigned ChainBits = IsB ? b_chain_bits(Arith) : a_chain_bits(Arith)
) (
  input  logic                 clk_i,
  input  logic [ChainBits-1:0] operands_i,
  output logic [ChainBits-1:0] operands_o
);
  localparam int unsigned Bits = IsB ? b_operand_bits(Arith) : a_operand_bits(Arith);
  localparam int unsigned ScaleLow = Arith.k_width * Bits;

  for (genvar k = 0; k < Arith.k_width; k++) begin : g_k
    localparam int unsigned Low = k * Bits;

    if (is_fused(Arith) && !multiplies_integers(Arith)) begin : g_float
      // The bits after the point wait for the largest exponent.
      localparam int unsigned Late = man_bits(IsB ? Arith.b : Arith.a);
      assign operands_o[Low+Late+:Bits-Late] = operands_i[Low+Late+:Bits-Late];
      gg_delay #(.Width(Late), .Cycles(search_latency(Arith) - 1)) u_delay (
        .clk_i, .data_i(operands_i[Low+:Late]), .data_o(operands_o[Low+:Late])
      );
    end else begin : g_whole
      // Each DSP of a cascade works one cycle after the one before.
      gg_delay #(.Width(Bits), .Cycles(k % larger(Arith.cascade, 1))) u_delay (
        .clk_i, .data_i(operands_i[Low+:Bits]), .data_o(operands_o[Low+:Bits])
      );
    end
  end

  if (ChainBits > ScaleLow) begin : g_scale
    // The product of the scales takes 3 cycles, and is due with the sum's magnitude.
    gg_delay #(.Width(ChainBits - ScaleLow), .Cycles(sum_latency(Arith) - 2)) u_delay (
      .clk_i, .data_i(operands_i[ChainBits-1:ScaleLow]), .data_o(operands_o[ChainBits-1:ScaleLow])
    );
  end
endmodule
