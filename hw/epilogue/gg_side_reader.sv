// Reads what the epilogue needs through C's port. For each tile, and only where switched on, that
// is its biases, its multipliers, its shifts and then the old C.
module gg_side_reader #(
  parameter  gg_pkg::shape_t        Shape   = gg_pkg::DefaultShape,
  parameter  gg_format_pkg::arith_t Arith   = gg_format_pkg::DefaultArith,
  localparam int unsigned           BusBits = 8 * Shape.bus_bytes
) (
  input  logic               clk_i,
  input  logic               rst_i,
  input  gg_pkg::extent_t    extent_i,
  input  gg_pkg::matrix_t    c_i,
  input  logic [63:0]        c_step_n_i,
  input  gg_pkg::columns_t   columns_i,
  input  logic [3:0]         wanted_i,    // indexed by gg_pkg::side_e

  output logic               ar_valid_o,
  input  logic               ar_ready_i,
  output gg_pkg::burst_t     ar_o,
  input  logic               r_valid_i,
  input  logic [BusBits-1:0] r_data_i,
  input  logic               r_last_i,

  output logic               valid_o,
  input  logic               ready_i,
  output logic [BusBits-1:0] word_o,
  output gg_pkg::side_e      kind_o,
  output logic               ends_row_o
);
  localparam int unsigned TileN = Shape.pes * Shape.inner_n;
  localparam int unsigned TileM = Shape.lanes * Shape.inner_m;
  localparam int unsigned RowBits = gg_pkg::index_bits(TileN);
  localparam int unsigned ColBits = gg_pkg::index_bits(TileM);
  localparam int unsigned OutPerWord = BusBits / Arith.out.bits;
  localparam int unsigned AccPerWord = gg_pkg::ceil_div(BusBits, Arith.acc.bits);
  localparam int unsigned IntPerWord = BusBits / 32;

  logic [63:0] tile_addr, base_q, addr_q;
  logic [31:0] column_q, offset_q;
  logic [RowBits-1:0] tile_last_row;
  logic [ColBits-1:0] tile_last_col, last_word_q;
  logic [1:0] phase_q, kind_tag;
  logic tile_valid, tile_ends_m, block_ready, advance, next_tile;
  logic unused_ends_job, unused_ends_block;
  gg_pkg::side_e kind_q;

  gg_tile_addresser #(
    .TileN(TileN),
    .TileM(TileM)
  ) u_tiles (
    .clk_i,
    .rst_i,
    .extent_i,
    .base_i    (c_i.base),
    .stride_i  (c_i.stride),
    .step_n_i  (c_step_n_i),
    .step_m_i  (64'(TileM) / 64'(OutPerWord)),
    .valid_o   (tile_valid),
    .ready_i   (next_tile),
    .addr_o    (tile_addr),
    .last_row_o(tile_last_row),
    .last_col_o(tile_last_col),
    .ends_m_o  (tile_ends_m),
    .ends_job_o(unused_ends_job)
  );

  // A wanted block takes three phases: choose its base and offset, add them, offer the sum.
  assign advance   = phase_q[1] ? block_ready : tile_valid && !wanted_i[kind_q];
  assign next_tile = advance && kind_q == gg_pkg::SideOld;

  always_ff @(posedge clk_i) begin
    unique case (kind_q)
      gg_pkg::SideBias: begin
        base_q      <= columns_i.bias;
        offset_q    <= column_q / AccPerWord;
        last_word_q <= tile_last_col >> $clog2(AccPerWord);
      end
      gg_pkg::SideMultiplier, gg_pkg::SideShift: begin
        base_q      <= kind_q == gg_pkg::SideShift ? columns_i.shift : columns_i.multiplier;
        offset_q    <= column_q / IntPerWord;
        last_word_q <= tile_last_col >> $clog2(IntPerWord);
      end
      gg_pkg::SideOld: begin
        base_q      <= tile_addr;
        offset_q    <= '0;
        last_word_q <= tile_last_col >> $clog2(OutPerWord);
      end
    endcase
    addr_q <= base_q + 64'(offset_q);

    if (rst_i || (next_tile && tile_ends_m)) column_q <= '0;
    else if (next_tile) column_q <= column_q + TileM;

    if (rst_i) kind_q <= gg_pkg::SideBias;
    else if (advance) kind_q <= gg_pkg::side_e'(kind_q + 1'b1);

    if (rst_i || advance) phase_q <= '0;
    else phase_q <= {phase_q[0], tile_valid};
  end

  gg_reader #(
    .Shape   (Shape),
    .RowBits (RowBits),
    .WordBits(ColBits),
    .TagBits ($bits(kind_q))
  ) u_reader (
    .pitch_i          (c_i.pitch),
    .block_valid_i    (phase_q[1]),
    .block_ready_o    (block_ready),
    .block_addr_i     (addr_q),
    .block_last_row_i (kind_q == gg_pkg::SideOld ? tile_last_row : '0),
    .block_last_word_i(last_word_q),
    .block_tag_i      (kind_q),
    .word_valid_o     (valid_o),
    .word_ready_i     (ready_i),
    .ends_block_o     (unused_ends_block),
    .tag_o            (kind_tag),
    .*
  );

  assign kind_o = gg_pkg::side_e'(kind_tag);
endmodule
