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
  input  gg_pkg::extent_t    extent_i,    // none is 0
  output logic               valid_o,
  input  logic               ready_i,
  output logic [RowBits-1:0] last_row_o,
  output logic [ColBits-1:0] last_col_o,
  output logic               ends_m_o,    // the last tile of its row of tiles
  output logic               ends_item_o,
  output logic               ends_job_o
);
  gg_pkg::extent_t left_q;
  logic settling_q, at_bottom, at_right;

  // In two parts, since one 32-bit comparison would be a slow carry chain.
  assign at_bottom = left_q.n[31:RowBits+1] == 0 && left_q.n[RowBits:0] <= TileN[RowBits:0];
  assign at_right  = left_q.m[31:ColBits+1] == 0 && left_q.m[ColBits:0] <= TileM[ColBits:0];

  always_ff @(posedge clk_i) begin
    if (settling_q) begin
      last_row_o  <= at_bottom ? RowBits'(left_q.n) - 1'b1 : RowBits'(TileN - 1);
      last_col_o  <= at_right ? ColBits'(left_q.m) - 1'b1 : ColBits'(TileM - 1);
      ends_m_o    <= at_right;
      ends_item_o <= at_right && at_bottom;
      ends_job_o  <= at_right && at_bottom && left_q.batch == 1;
    end
    if (rst_i) begin
      left_q     <= extent_i;
      settling_q <= 1'b1;
      valid_o    <= 1'b0;
    end else if (settling_q) begin
      settling_q <= 1'b0;
      valid_o    <= 1'b1;
    end else if (valid_o && ready_i) begin
      left_q.m <= ends_m_o ? extent_i.m : left_q.m - TileM;
      if (ends_m_o) left_q.n <= ends_item_o ? extent_i.n : left_q.n - TileN;
      if (ends_item_o) left_q.batch <= left_q.batch - 1;
      settling_q <= !ends_job_o;
      valid_o    <= 1'b0;
    end
  end
endmodule
