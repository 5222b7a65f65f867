// Turns a block of memory (rows of equal length, a pitch apart) into AXI bursts, one a cycle.
// Each block costs one idle cycle more.
module gg_block_bursts #(
  parameter int unsigned BusBytes = 16,
  parameter int unsigned MaxBurst = 16,
  parameter int unsigned RowBits  = 8,
  parameter int unsigned WordBits = 8,
  parameter int unsigned TagBits  = 1
) (
  input  logic                clk_i,
  input  logic                rst_i,
  input  logic [31:0]         pitch_i,            // in words
  input  logic                block_valid_i,
  output logic                block_ready_o,
  input  logic [63:0]         block_addr_i,       // in words
  input  logic [RowBits-1:0]  block_last_row_i,
  input  logic [WordBits-1:0] block_last_word_i,
  input  logic [TagBits-1:0]  block_tag_i,
  output logic                burst_valid_o,
  input  logic                burst_ready_i,
  output gg_pkg::burst_t      burst_o,
  output logic                ends_row_o,
  output logic                ends_block_o,
  output logic [TagBits-1:0]  tag_o
);
  if (MaxBurst * BusBytes > 4096) begin : g_bad_burst
    $fatal(1, "a burst of %0d words of %0d bytes could cross 4 KiB", MaxBurst, BusBytes);
  end

  logic [63:0] row_addr_q, next_row_addr, word_addr;
  logic [RowBits-1:0] rows_left_q;
  logic [WordBits-1:0] last_word_q;
  logic [TagBits-1:0] tag_q;
  logic [$clog2(MaxBurst)-1:0] len;
  logic row_valid_q, row_ready, final_row_q, in_final_row;

  assign block_ready_o = !row_valid_q;

  gg_address_sum u_next_row (.addr_i(row_addr_q), .step_i(pitch_i), .sum_o(next_row_addr));

  always_ff @(posedge clk_i) begin
    if (!row_valid_q) begin
      row_addr_q  <= block_addr_i;
      rows_left_q <= block_last_row_i;
      final_row_q <= block_last_row_i == 0;
      last_word_q <= block_last_word_i;
      tag_q       <= block_tag_i;
    end else if (row_ready) begin
      row_addr_q  <= next_row_addr;
      rows_left_q <= rows_left_q - 1'b1;
      final_row_q <= rows_left_q == 1;
    end
    if (rst_i) row_valid_q <= 1'b0;
    else row_valid_q <= row_valid_q ? !(row_ready && final_row_q) : block_valid_i;
  end

  gg_burst_splitter #(
    .MaxBurst(MaxBurst),
    .WordBits(WordBits),
    .TagBits (TagBits + 1)
  ) u_splitter (
    .clk_i,
    .rst_i,
    .in_valid_i    (row_valid_q),
    .in_ready_o    (row_ready),
    .in_addr_i     (row_addr_q),
    .in_last_word_i(last_word_q),
    .in_tag_i      ({final_row_q, tag_q}),
    .out_valid_o   (burst_valid_o),
    .out_ready_i   (burst_ready_i),
    .out_addr_o    (word_addr),
    .out_len_o     (len),
    .out_last_o    (ends_row_o),
    .out_tag_o     ({in_final_row, tag_o})
  );

  assign burst_o      = '{addr: word_addr << $clog2(BusBytes), len: 8'(len)};
  assign ends_block_o = ends_row_o && in_final_row;
endmodule
