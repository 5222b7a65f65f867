// gg_burst_splitter covers each run exactly once and in order, and no burst crosses 4 KiB.
module gg_burst_splitter_proof #(
  parameter  int unsigned MaxBurst = 32,
  parameter  int unsigned BusBytes = 128,
  parameter  int unsigned WordBits = 8,
  localparam int unsigned AddrBits = 64 - $clog2(BusBytes),
  localparam int unsigned LenBits  = $clog2(MaxBurst)
) (
  input logic                clk_i,
  input logic                rst_i,
  input logic                in_valid_i,
  input logic [AddrBits-1:0] in_addr_i,
  input logic [WordBits-1:0] in_last_word_i,
  input logic                in_tag_i,
  input logic                out_ready_i
);
  localparam int unsigned PageWords = 4096 / BusBytes;

  logic [AddrBits-1:0] out_addr_o, next_q;  // the run's first word that no burst has covered
  logic [LenBits-1:0] out_len_o;
  logic [15:0] left_q, words;  // of the run, and of the burst on offer
  logic in_ready_o, out_valid_o, out_last_o, out_tag_o, tag_q, was_reset = 1'b0;

  gg_burst_splitter #(.MaxBurst(MaxBurst), .AddrBits(AddrBits), .WordBits(WordBits)) u_splitter (
    .clk_i, .rst_i, .in_valid_i, .in_ready_o, .in_addr_i, .in_last_word_i, .in_tag_i,
    .out_valid_o, .out_ready_i, .out_addr_o, .out_len_o, .out_last_o, .out_tag_o
  );

  assign words = 16'(out_len_o) + 1'b1;

  always_ff @(posedge clk_i) begin
    was_reset <= was_reset || rst_i;
    if (in_valid_i && in_ready_o) begin
      {next_q, tag_q} <= {in_addr_i, in_tag_i};
      left_q          <= 16'(in_last_word_i) + 1'b1;
    end else if (out_valid_o && out_ready_i) begin
      next_q <= next_q + AddrBits'(words);
      left_q <= left_q - words;
    end
    if (rst_i) left_q <= '0;
  end

  always_comb begin
    if (was_reset) begin
      offers_while_words_are_left : assert (out_valid_o == (left_q != 0));
      accepts_only_after_the_last_word :
      assert (in_ready_o == (left_q == 0 || (out_ready_i && words == left_q)));
      if (out_valid_o) begin
        continues_the_run : assert (out_addr_o == next_q && out_tag_o == tag_q);
        stays_in_the_run : assert (words <= left_q);
        marks_the_end : assert (out_last_o == (words == left_q));
        stays_in_its_page : assert (16'(out_addr_o % PageWords) + words <= PageWords);

        // For the induction.
        assert (16'(signed'(u_splitter.end_q)) ==
                16'(next_q[LenBits-1:0]) + left_q - 1'b1 - 16'(MaxBurst));
        assert (left_q <= 2 ** WordBits);
      end
    end
  end
endmodule
