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
    logic [Width-1:0] stage_q[Cycles];
    always_ff @(posedge clk_i) stage_q[0] <= data_i;
    for (genvar i = 1; i < Cycles; i++) begin : g_stage
      always_ff @(posedge clk_i) stage_q[i] <= stage_q[i-1];
    end
    assign data_o = stage_q[Cycles-1];
  end
endmodule
