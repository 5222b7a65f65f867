// Lists the blocks of memory that make up each tile's share of A or of B.
//
// Stored along K, that share is cut into blocks of a_burst words from each of the tile's rows.
// Stored across K, it is one block of K rows, each as long as the tile.
module gg_operand_blocks #(
  parameter  gg_pkg::shape_t Shape    = gg_pkg::DefaultShape,
  parameter  bit             IsB      = 1'b0,
  parameter  int unsigned    PerWord  = 16,
  parameter  int unsigned    WordBits = 4,
  localparam int unsigned    ElemBits = gg_pkg::index_bits(PerWord)
) (
  input  logic                clk_i,
  input  logic                rst_i,
  input  gg_pkg::extent_t     extent_i,
  input  gg_pkg::matrix_t     matrix_i,
  input  logic [31:0]         last_k_i,
  input  logic                along_k_i,
  output logic                valid_o,
  input  logic                ready_i,
  output logic [63:0]         addr_o,
  output logic [31:0]         last_row_o,
  output logic [WordBits-1:0] last_word_o,
  output logic [ElemBits-1:0] last_element_o,  // of each row's last word
  output logic                ends_job_o
);
  localparam int unsigned TileN = Shape.pes * Shape.inner_n;
  localparam int unsigned TileM = Shape.lanes * Shape.inner_m;
  localparam int unsigned Tile = IsB ? TileM : TileN;
  localparam int unsigned Burst = Shape.a_burst;
  localparam int unsigned BurstBits = $clog2(Burst + 1);

  logic [gg_pkg::index_bits(TileN)-1:0] tile_last_row;
  logic [gg_pkg::index_bits(TileM)-1:0] tile_last_col;
  logic [63:0] tile_addr, block_addr, rows_step, step_q;
  logic [31:0] last_index, last_in_row, offset_q, words_left_q;
  logic tile_valid, tile_ends_job, ends_tile, ends_tile_q, unused_ends_m, unused_ends_item;

  gg_times #(.Factor(Tile)) u_rows (.clk_i, .value_i(matrix_i.pitch), .product_o(rows_step));

  always_ff @(posedge clk_i) step_q <= along_k_i ? rows_step : 64'(Tile) / 64'(PerWord);

  gg_tile_addresser #(
    .TileN(TileN),
    .TileM(TileM)
  ) u_tiles (
    .clk_i,
    .rst_i,
    .extent_i,
    .base_i     (matrix_i.base),
    .stride_i   (matrix_i.stride),
    .step_n_i   (IsB ? '0 : step_q),
    .step_m_i   (IsB ? step_q : '0),
    .valid_o    (tile_valid),
    .ready_i    (valid_o && ready_i && ends_tile_q),
    .addr_o     (tile_addr),
    .last_row_o (tile_last_row),
    .last_col_o (tile_last_col),
    .ends_m_o   (unused_ends_m),
    .ends_item_o(unused_ends_item),
    .ends_job_o (tile_ends_job)
  );

  gg_address_sum u_block (
    .addr_i(tile_addr), .step_i(along_k_i ? offset_q : '0), .sum_o(block_addr)
  );

  assign last_index = IsB ? 32'(tile_last_col) : 32'(tile_last_row);
  assign last_in_row = along_k_i ? last_k_i : last_index;
  assign ends_tile = !along_k_i ||
      (words_left_q[31:BurstBits] == 0 && words_left_q[BurstBits-1:0] < BurstBits'(Burst));

  assign last_row_o = along_k_i ? last_index : last_k_i;
  assign last_element_o = ElemBits'((ends_tile_q ? last_in_row : '1) % PerWord);
  assign ends_job_o = ends_tile_q && tile_ends_job;
  assign last_word_o = WordBits'(!along_k_i ? last_index / PerWord :
                                 ends_tile_q ? words_left_q : Burst - 1);

  always_ff @(posedge clk_i) begin
    addr_o      <= block_addr;
    ends_tile_q <= ends_tile;
    if (rst_i || (valid_o && ready_i && ends_tile_q)) begin
      offset_q     <= '0;
      words_left_q <= last_k_i / PerWord;
    end else if (valid_o && ready_i) begin
      offset_q     <= offset_q + Burst;
      words_left_q <= words_left_q - Burst;
    end
    if (rst_i) valid_o <= 1'b0;
    else valid_o <= valid_o ? !ready_i : tile_valid;
  end
endmodule
