// Hands each word of a stream to the bench, in 32-bit pieces, when it asks for a trace.
module gg_stream_recorder
  import gg_bench_pkg::*;
#(
  parameter int unsigned Stream   = 0,
  parameter int unsigned Width    = 8,
  parameter bit          DataLags = 0   // data_i comes a cycle after valid_i
) (
  input logic             clk_i,
  input logic             rst_i,
  input logic             valid_i,
  input logic [Width-1:0] data_i
);
  localparam int unsigned Pieces = (Width + 31) / 32;

  logic valid_q = 1'b0;

  always @(posedge clk_i) begin
    valid_q <= valid_i && !rst_i;
    if (verdict.recording && (DataLags ? valid_q : valid_i && !rst_i)) begin
      automatic logic [Pieces-1:0][31:0] pieces = (32 * Pieces)'(data_i);
      for (int i = 0; i < Pieces; i++) gg_record(Stream, pieces[i]);
    end
  end
endmodule
