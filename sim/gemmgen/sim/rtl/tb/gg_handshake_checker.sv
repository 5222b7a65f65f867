// Watches one valid/ready stream: an offer must stay up, unchanged, until it is taken. When the
// kernel hangs, it reports on which side the stream is stuck. Its instance name is the stream's.
module gg_handshake_checker
  import gg_bench_pkg::*;
#(
  parameter int unsigned Width = 1
) (
  input logic             clk_i,
  input logic             rst_i,
  input logic             valid_i,
  input logic             ready_i,
  input logic [Width-1:0] data_i
);
  int id = gg_name_checker($sformatf("%m"));

  logic             stalled_q = 1'b0;
  logic [Width-1:0] offered_q;

  always @(posedge clk_i) begin
    if (stalled_q && !rst_i && (!valid_i || data_i != offered_q)) begin
      gg_check_failed(id, valid_i ? OfferChanged : OfferWithdrawn, 0, 0);
    end
    if (verdict.hung) gg_note_stream(id, valid_i, ready_i);
    // Blocking, as nothing else reads them: Verilator then keeps no second copy.
    stalled_q = valid_i && !ready_i && !rst_i;
    if (stalled_q) offered_q = data_i;
  end
endmodule
