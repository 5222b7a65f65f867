// Lists the tiles like gg_tile_walker, each with the word address of its corner in one matrix.
// It only adds, and first looks at its steps in the second cycle after reset.
module gg_tile_addresser #(
  parameter  int unsigned TileN   = 16,
  parameter  int unsigned TileM   = 16,
  localparam int unsigned RowBits = gg_pkg::index_bits(TileN),
  localparam int unsigned ColBits = gg_pkg::index_bits(TileM)
) (
  input  logic               clk_i,
  input  logic               rst_i,
  input  gg_pkg::extent_t    extent_i,
  input  logic [63:0]        base_i,
  input  logic [31:0]        stride_i,  // words to the next batch item
  input  logic [63:0]        step_n_i,  // words to the tile below
  input  logic [63:0]        step_m_i,  // words to the tile on the right
  output logic               valid_o,
  input  logic               ready_i,
  output logic [63:0]        addr_o,
  output logic [RowBits-1:0] last_row_o,
  output logic [ColBits-1:0] last_col_o,
  output logic               ends_m_o,
  output logic               ends_item_o,
  output logic               ends_job_o
);
  // A step is at most a pitch times a side of the tile.
  localparam int unsigned StepBits = 32 + gg_format_pkg::larger(RowBits, ColBits);

  logic [63:0] item_q, band_q;  // corners of the batch item and of the row of tiles
  logic [63:0] next_item, next_band, next_tile;
  logic new_item_q, new_band_q, taken, unused_high_bits;

  gg_tile_walker #(
    .TileN(TileN),
    .TileM(TileM)
  ) u_walker (
    .clk_i,
    .rst_i,
    .extent_i,
    .valid_o,
    .ready_i,
    .last_row_o,
    .last_col_o,
    .ends_m_o,
    .ends_item_o,
    .ends_job_o
  );

  assign taken = valid_o && ready_i;
  assign unused_high_bits = ^{step_n_i[63:StepBits], step_m_i[63:StepBits]};

  gg_address_sum u_next_item (.addr_i(item_q), .step_i(stride_i), .sum_o(next_item));
  gg_address_sum #(.StepBits(StepBits)) u_next_band (
    .addr_i(band_q), .step_i(step_n_i[StepBits-1:0]), .sum_o(next_band)
  );
  gg_address_sum #(.StepBits(StepBits)) u_next_tile (
    .addr_i(addr_o), .step_i(step_m_i[StepBits-1:0]), .sum_o(next_tile)
  );

  // A sum is copied to the inner levels in the cycle that the walker needs between two tiles.
  always_ff @(posedge clk_i) begin
    new_item_q <= rst_i || (taken && ends_item_o);
    new_band_q <= taken && ends_m_o;

    if (rst_i) item_q <= base_i;
    else if (taken && ends_item_o) item_q <= next_item;

    if (new_item_q) band_q <= item_q;
    else if (taken && ends_m_o) band_q <= next_band;

    if (new_item_q) addr_o <= item_q;
    else if (new_band_q) addr_o <= band_q;
    else if (taken) addr_o <= next_tile;
  end
endmodule
