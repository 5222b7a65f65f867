// Gives the words of C their frame: it marks the last word, and zeroes what follows a row's end.
module gg_row_outlet #(
  parameter int unsigned Width   = 32,
  parameter int unsigned Rows    = 4,
  parameter int unsigned RowBits = 48   // the length of a row
) (
  input  logic                 clk_i,
  input  logic                 rst_i,

  input  logic                 band_valid_i,
  output logic                 band_ready_o,
  input  gg_stream_pkg::band_t band_i,

  input  logic                 in_valid_i,
  output logic                 in_ready_o,
  input  logic [Width-1:0]     in_data_i,

  output logic                 out_valid_o,
  input  logic                 out_ready_i,
  output logic [Width-1:0]     out_data_o,
  output logic                 out_last_o,
  output logic                 out_faulty_o   // only with the last word
);
  localparam int unsigned Words = gg_pkg::ceil_div(RowBits, Width);
  localparam int unsigned WordBits = gg_pkg::index_bits(Words);
  localparam int unsigned IndexBits = gg_pkg::index_bits(Rows);
  localparam logic [Width-1:0] LastMask = {Width{1'b1}} >> (Words * Width - RowBits);

  logic [WordBits-1:0] word_q;
  logic [IndexBits-1:0] row_q;
  logic ends_row, ends_band, sent;

  assign ends_row     = word_q == WordBits'(Words - 1);
  assign ends_band    = ends_row && 16'(row_q) == band_i.last_row;
  assign sent         = out_valid_o && out_ready_i;
  assign band_ready_o = sent && ends_band;
  assign in_ready_o   = band_valid_i && out_ready_i;
  assign out_valid_o  = band_valid_i && in_valid_i;
  assign out_data_o   = ends_row ? in_data_i & LastMask : in_data_i;
  assign out_last_o   = ends_band && band_i.ends_frame;
  assign out_faulty_o = out_last_o && band_i.faulty;

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      {word_q, row_q} <= '0;
    end else if (sent) begin
      word_q <= ends_row ? '0 : word_q + 1'b1;
      if (ends_row) row_q <= ends_band ? '0 : row_q + 1'b1;
    end
  end
endmodule
