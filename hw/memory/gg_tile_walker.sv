// Lists the tiles of C: by batch item, then down N, with M innermost. Edge tiles are shrunk to the
// rows and columns that exist. Starts when reset is released, and offers a tile every other cycle.
module gg_tile_walker #(
  parameter  int unsigned TileN   = 16,
  parameter  int unsigned TileM   = 16,
  localparam int unsigned RowBits = gg_pkg::index_bits(TileN),
  localparam int unsigned ColBits = gg_pkg::index_bits(TileM)
) (
  input  logic               clk_i,
  input  logic               rst_i,
  input  gg_pkg::extent_t    extent_i,    // none is 0; constant from two cycles before reset ends
  output logic               valid_o,
  input  logic               ready_i,
  output logic [RowBits-1:0] last_row_o,
  output logic [ColBits-1:0] last_col_o,
  output logic               ends_m_o,    // the last tile of its row of tiles
  output logic               ends_item_o,
  output logic               ends_job_o
);
  logic [31:0] rows_left_q, cols_left_q, items_left;
  logic [31:0] items_inverted_q;  // so that it counts up, which takes no LUT before the carry chain
  logic settling_q, stepping_q, at_bottom, at_right, many_items_q, in_last_item_q;

  assign items_left = ~items_inverted_q;
  assign ends_job_o = ends_item_o && in_last_item_q;

  // In two parts, since one 32-bit comparison would be a slow carry chain.
  assign at_bottom = rows_left_q[31:RowBits+1] == 0 && rows_left_q[RowBits:0] <= TileN[RowBits:0];
  assign at_right  = cols_left_q[31:ColBits+1] == 0 && cols_left_q[ColBits:0] <= TileM[ColBits:0];

  always_ff @(posedge clk_i) begin
    // This flag may lag by a cycle, since a count that was 4 or more is not yet 1.
    many_items_q <= items_left[31:2] != 0;
    if (settling_q) begin
      last_row_o  <= at_bottom ? RowBits'(rows_left_q) - 1'b1 : RowBits'(TileN - 1);
      last_col_o  <= at_right ? ColBits'(cols_left_q) - 1'b1 : ColBits'(TileM - 1);
      ends_m_o    <= at_right;
      ends_item_o <= at_right && at_bottom;

      in_last_item_q <= !many_items_q && items_left[1:0] == 1;
    end

    // The counts move on in a tile's first cycle on offer, so that they do not wait for ready_i.
    if (rst_i) begin
      rows_left_q      <= extent_i.n;
      cols_left_q      <= extent_i.m;
      items_inverted_q <= ~extent_i.batch;
    end else if (stepping_q) begin
      cols_left_q <= ends_m_o ? extent_i.m : cols_left_q - TileM;
      if (ends_m_o) rows_left_q <= ends_item_o ? extent_i.n : rows_left_q - TileN;
      if (ends_item_o) items_inverted_q <= items_inverted_q + 1;
    end

    settling_q <= rst_i || (valid_o && ready_i && !ends_job_o);
    stepping_q <= !rst_i && settling_q;
    valid_o    <= !rst_i && (settling_q || (valid_o && !ready_i));
  end
endmodule
