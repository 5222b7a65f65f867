// Merges words that follow each other in memory into AXI bursts, a word a cycle. A burst ends
// after MaxBurst words, at a 4 KiB boundary, and before a word that is skipped or lies elsewhere.
module gg_burst_merger #(
  parameter int unsigned BusBytes = 16,
  parameter int unsigned MaxBurst = 16  // a power of two, at least 2
) (
  input  logic           clk_i,
  input  logic           rst_i,
  input  logic           word_valid_i,
  output logic           word_ready_o,   // from a register
  input  logic [63:0]    addr_i,         // in words
  input  logic           skip_i,         // this word is not read
  input  logic           follows_i,      // addr_i is one more than that of the word before
  input  logic           is_last_i,      // no word comes after it until the next reset
  output logic           burst_valid_o,
  input  logic           burst_ready_i,
  output gg_pkg::burst_t burst_o
);
  localparam int unsigned PageBits = $clog2(4096 / BusBytes);

  logic [63:0] addr_q;
  logic [$clog2(MaxBurst)-1:0] len_q;
  logic is_open_q, has_ended_q, joins;

  assign joins = is_open_q && follows_i && !skip_i && len_q != '1 && addr_i[PageBits-1:0] != 0;

  always_ff @(posedge clk_i) begin
    if (word_valid_i && word_ready_o) begin
      len_q <= joins ? len_q + 1'b1 : '0;
      if (!joins) addr_q <= addr_i;
    end
    if (rst_i) begin
      {is_open_q, has_ended_q} <= '0;
    end else if (word_ready_o) begin
      if (word_valid_i || has_ended_q) is_open_q <= word_valid_i && !skip_i;
      if (word_valid_i) has_ended_q <= is_last_i;
    end
  end

  gg_skid #(
    .Width($bits(burst_o))
  ) u_bursts (
    .clk_i,
    .rst_i,
    .in_valid_i (word_ready_o && is_open_q && (word_valid_i ? !joins : has_ended_q)),
    .in_ready_o (word_ready_o),
    .in_data_i  ({addr_q << $clog2(BusBytes), 8'(len_q)}),
    .out_valid_o(burst_valid_o),
    .out_ready_i(burst_ready_i),
    .out_data_o (burst_o)
  );
endmodule
