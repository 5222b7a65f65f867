// A gg_delay whose last stage stays a flip-flop. A shift register in a LUT takes over a nanosecond
// longer to read, which is too much before an adder or a shifter.
module gg_fast_delay #(
  parameter int unsigned Width  = 8,
  parameter int unsigned Cycles = 1
) (
  input  logic             clk_i,
  input  logic [Width-1:0] data_i,
  output logic [Width-1:0] data_o
);
  logic [Width-1:0] early;

  gg_delay #(.Width(Width), .Cycles(Cycles == 0 ? 0 : Cycles - 1)) u_early (
    .clk_i, .data_i, .data_o(early)
  );

  if (Cycles == 0) begin : g_wire
    assign data_o = early;
  end else begin : g_last
    (* keep *) always_ff @(posedge clk_i) data_o <= early;
  end
endmodule
