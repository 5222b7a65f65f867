// Does once, ahead of the chain, what every PE would otherwise do to A or to B. It takes
// prepare_latency(Arith) cycles, and some parts of B leave later still; see gg_skew.
module gg_prepare
  import gg_format_pkg::*;
  import gg_lane_pkg::*;
#(
  parameter  arith_t      Arith     = DefaultFusedArith,
  parameter  bit          IsB       = 1'b1,
  parameter  int unsigned Groups    = 2,  // rows of A, or lanes of B
  localparam int unsigned KWidth    = Arith.k_width,
  localparam int unsigned GroupBits = IsB ? b_group_bits(Arith) : a_group_bits(Arith),
  localparam int unsigned ChainBits = IsB ? b_chain_bits(Arith) : a_chain_bits(Arith)
) (
  input  logic                             clk_i,
  input  logic [KWidth-1:0]                live_i,  // low past the end of K
  input  logic [Groups-1:0][GroupBits-1:0] groups_i,
  output logic [Groups-1:0][ChainBits-1:0] operands_o
);
  localparam arith_t Part = integer_part(Arith);
  localparam int unsigned Bits = IsB ? b_operand_bits(Arith) : a_operand_bits(Arith);
  localparam int unsigned StoredBits = IsB ? Arith.b.bits : Arith.a.bits;
  localparam int unsigned ValueBits = IsB ? Part.b.bits : Part.a.bits;
  // Signed values that share a multiplier lie side by side, and a negative one borrows from the
  // next. With that borrow taken here, a PE packs them by wiring alone.
  localparam bit Borrows = IsB && multiplies_integers(Arith) && Bits > Part.b.bits;

  logic unused_inputs;
  assign unused_inputs = ^{clk_i, live_i, groups_i};

  for (genvar g = 0; g < Groups; g++) begin : g_group
    logic [ChainBits-1:0] plain, operands;

    if (is_fused(Arith)) begin : g_decode
      gg_decode #(.Arith(Arith), .IsB(IsB)) u_decode (
        .clk_i, .live_i, .group_i(groups_i[g]), .operands_o(plain)
      );
    end else if (Borrows || ValueBits != StoredBits) begin : g_resize
      for (genvar k = 0; k < KWidth; k++) begin : g_k
        assign plain[k*Bits+:Bits] = Bits'($signed(groups_i[g][k*StoredBits+:ValueBits]));
      end
    end else begin : g_as_stored
      assign plain = groups_i[g];
    end

    if (Borrows && g % Arith.products_per_dsp != 0) begin : g_borrow
      always_comb begin
        operands = plain;
        for (int k = 0; k < KWidth; k++) begin
          operands[k*Bits+:Bits] -= Bits'(g_group[g-1].operands[(k+1)*Bits-1]);
        end
      end
    end else begin : g_lowest
      assign operands = plain;
    end

    if (IsB) begin : g_skew
      gg_skew #(.Arith(Arith), .IsB(1'b1)) u_skew (
        .clk_i, .operands_i(operands), .operands_o(operands_o[g])
      );
    end else begin : g_in_step
      assign operands_o[g] = operands;  // a PE takes its row off the chain in one cycle
    end
  end
endmodule
