// Cuts frames of A into bands of Rows rows, each of which makes one tile. The end of a frame ends
// its band early. A frame that ends inside a row has that row filled with zeros, and is faulty.
module gg_row_intake #(
  parameter int unsigned Width = 32,
  parameter int unsigned Rows  = 4,
  parameter int unsigned Words = 2   // of a row
) (
  input  logic                 clk_i,
  input  logic                 rst_i,
  input  logic                 pause_i,      // no new frame may begin
  input  logic                 faulty_i,     // makes a frame that begins now faulty
  output logic                 in_frame_o,

  input  logic                 in_valid_i,
  output logic                 in_ready_o,
  input  logic [Width-1:0]     in_data_i,
  input  logic                 in_last_i,
  input  logic                 in_faulty_i,

  output logic                 out_valid_o,
  input  logic                 out_ready_i,
  output logic [Width-1:0]     out_data_o,
  output logic                 out_ends_row_o,
  output logic                 out_ends_band_o,
  output gg_stream_pkg::band_t out_band_o    // with the band's last word
);
  localparam int unsigned WordBits = gg_pkg::index_bits(Words);
  localparam int unsigned RowBits = gg_pkg::index_bits(Rows);

  logic [WordBits-1:0] word_q;
  logic [RowBits-1:0] row_q;
  logic filling_q, faulty_q, has_ended, faulty;

  assign in_ready_o      = in_frame_o && !filling_q && out_ready_i;
  assign out_valid_o     = in_frame_o && (filling_q || in_valid_i);
  assign out_data_o      = filling_q ? '0 : in_data_i;
  assign has_ended       = filling_q || in_last_i;
  assign faulty          = faulty_q || filling_q || in_faulty_i;
  assign out_ends_row_o  = word_q == WordBits'(Words - 1);
  assign out_ends_band_o = out_ends_row_o && (has_ended || row_q == RowBits'(Rows - 1));
  assign out_band_o      = '{last_row: 16'(row_q), ends_frame: has_ended, faulty: faulty};

  always_ff @(posedge clk_i) begin
    if (!in_frame_o) begin
      {word_q, row_q, filling_q} <= '0;
      faulty_q <= faulty_i;
    end else if (out_valid_o && out_ready_i) begin
      word_q <= out_ends_row_o ? '0 : word_q + 1'b1;
      if (out_ends_row_o) row_q <= out_ends_band_o ? '0 : row_q + 1'b1;
      filling_q <= Words > 1 && has_ended;
      faulty_q  <= faulty;
    end

    if (rst_i) in_frame_o <= 1'b0;
    else if (!in_frame_o) in_frame_o <= in_valid_i && !pause_i;
    else if (out_valid_o && out_ready_i && out_ends_row_o && has_ended) in_frame_o <= 1'b0;
  end
endmodule
