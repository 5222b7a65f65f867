// Delays a value by a fixed number of cycles, which may be 0. No reset, so it maps to shift
// registers.
module gg_delay #(
  parameter int unsigned Width  = 8,
  parameter int unsigned Cycles = 1
) (
  input  logic             clk_i,
  input  logic [Width-1:0] data_i,
  output logic [Width-1:0] data_o
);
  if (Cycles == 0) begin : g_wire
    logic unused_clk;
    assign unused_clk = clk_i;
    assign data_o     = data_i;
  end else begin : g_stages
    // Yosys would take an array for a RAM, and then keep the next register out of a DSP block.
    for (genvar i = 0; i < Cycles; i++) begin : g_stage
      logic [Width-1:0] stage_q;
      if (i == 0) begin : g_first
        always_ff @(posedge clk_i) stage_q <= data_i;
      end else begin : g_next
        always_ff @(posedge clk_i) stage_q <= g_stage[i-1].stage_q;
      end
    end
    assign data_o = g_stage[Cycles-1].stage_q;
  end
endmodule
