// Cuts a run of words into bursts at every multiple of MaxBurst words, one burst a cycle.
// MaxBurst words are at most 4 KiB, so no burst crosses a page.
module gg_burst_splitter #(
  parameter  int unsigned MaxBurst = 16,  // a power of two, at least 2
  parameter  int unsigned AddrBits = 64,
  parameter  int unsigned WordBits = 8,
  parameter  int unsigned TagBits  = 1,
  localparam int unsigned LenBits  = $clog2(MaxBurst)
) (
  input  logic                clk_i,
  input  logic                rst_i,
  input  logic                in_valid_i,
  output logic                in_ready_o,
  input  logic [AddrBits-1:0] in_addr_i,       // in words
  input  logic [WordBits-1:0] in_last_word_i,
  input  logic [TagBits-1:0]  in_tag_i,
  output logic                out_valid_o,
  input  logic                out_ready_i,
  output logic [AddrBits-1:0] out_addr_o,
  output logic [LenBits-1:0]  out_len_o,       // words less one, as on AXI
  output logic                out_last_o,      // the run's last burst
  output logic [TagBits-1:0]  out_tag_o
);
  localparam int unsigned EndBits = (WordBits > LenBits ? WordBits : LenBits) + 1;

  // The run's last word, counted from the next boundary above out_addr_o. So it is negative in the
  // last burst.
  logic [EndBits-1:0] end_q;

  assign out_last_o = end_q[EndBits-1];
  assign out_len_o  = (out_last_o ? end_q[LenBits-1:0] : '1) - out_addr_o[LenBits-1:0];
  assign in_ready_o = !out_valid_o || (out_ready_i && out_last_o);

  always_ff @(posedge clk_i) begin
    if (!out_valid_o || out_ready_i) begin
      if (!out_valid_o || out_last_o) begin
        out_addr_o <= in_addr_i;
        out_tag_o  <= in_tag_i;
        end_q      <= EndBits'(signed'({1'b1, in_addr_i[LenBits-1:0]})) + EndBits'(in_last_word_i);
      end else begin
        out_addr_o <= {out_addr_o[AddrBits-1:LenBits] + 1'b1, LenBits'(0)};
        end_q      <= end_q - EndBits'(MaxBurst);
      end
    end
    if (rst_i) out_valid_o <= 1'b0;
    else if (in_ready_o) out_valid_o <= in_valid_i;
  end

`ifndef SYNTHESIS
  gg_stream_assertions #(.Width(AddrBits + WordBits)) u_in_assertions (
    .clk_i, .rst_i, .valid_i(in_valid_i), .ready_i(in_ready_o), .data_i({in_addr_i, in_last_word_i})
  );
  gg_stream_assertions #(.Width(AddrBits + LenBits)) u_out_assertions (
    .clk_i, .rst_i, .valid_i(out_valid_o), .ready_i(out_ready_i), .data_i({out_addr_o, out_len_o})
  );
`endif
endmodule
