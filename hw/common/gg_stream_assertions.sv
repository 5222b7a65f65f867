// Asserts the rule of a valid/ready stream: an offer stays up, unchanged, until it is taken.
// Cells include it only where SYNTHESIS is not defined.
module gg_stream_assertions #(
  parameter int unsigned Width = 1
) (
  input logic             clk_i,
  input logic             rst_i,
  input logic             valid_i,
  input logic             ready_i,
  input logic [Width-1:0] data_i
);
  bit was_reset_q, stalled_q;  // two-state, so that they start at 0
  logic [Width-1:0] offered_q;

  always_ff @(posedge clk_i) begin
    was_reset_q <= was_reset_q || rst_i;
    stalled_q   <= was_reset_q && !rst_i && valid_i && !ready_i;
    offered_q   <= data_i;
    if (stalled_q && !rst_i) begin
      offer_stays : assert (valid_i)
      else $error("an offer was withdrawn before it was taken");
      data_stays : assert (!valid_i || data_i === offered_q)
      else $error("an offer's data changed before it was taken");
    end
  end
endmodule
