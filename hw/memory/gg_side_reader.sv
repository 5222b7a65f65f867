// Reads what the epilogue needs through C's port. For each tile, and only where switched on, that
// is the tile's part of each array in Sides, the old C and the residual. The table comes once, after
// the first tile's arrays.
module gg_side_reader #(
  parameter  gg_pkg::shape_t        Shape    = gg_pkg::DefaultShape,
  parameter  gg_format_pkg::arith_t Arith    = gg_format_pkg::DefaultArith,
  parameter  gg_pkg::sides_t        Sides    = '0,
  parameter  int unsigned           Kinds    = gg_pkg::side_count(Sides) + 1,
  localparam int unsigned           KindBits = gg_pkg::index_bits(Kinds),
  localparam int unsigned           BusBits  = 8 * Shape.bus_bytes
) (
  input  logic                    clk_i,
  input  logic                    rst_i,
  input  gg_pkg::extent_t         extent_i,
  input  gg_pkg::matrix_t         c_i,
  input  logic [63:0]             c_step_n_i,
  input  gg_pkg::matrix_t         residual_i,
  input  logic [63:0]             table_i,
  input  gg_pkg::side_addresses_t addresses_i,
  input  logic                    per_item_i,  // each batch item has its own values
  input  gg_format_pkg::steps_t   steps_i,

  output logic                    ar_valid_o,
  input  logic                    ar_ready_i,
  output gg_pkg::burst_t          ar_o,
  input  logic                    r_valid_i,
  input  logic [BusBits-1:0]      r_data_i,
  input  logic                    r_last_i,

  output logic                    valid_o,
  input  logic                    ready_i,
  output logic [BusBits-1:0]      word_o,
  output gg_pkg::side_marks_t     marks_o
);
  localparam int unsigned Count = gg_pkg::side_count(Sides);
  localparam int unsigned TileN = Shape.pes * Shape.inner_n;
  localparam int unsigned TileM = Shape.lanes * Shape.inner_m;
  localparam int unsigned RowBits = gg_pkg::index_bits(TileN);
  localparam int unsigned ColBits = gg_pkg::index_bits(TileM);
  localparam gg_format_pkg::steps_t Built = Arith.epilogue;
  localparam int unsigned TableWords = 256 / Shape.bus_bytes;
  localparam int unsigned WordBits = gg_format_pkg::larger(
      gg_format_pkg::larger(RowBits, ColBits), Built.lookup ? $clog2(TableWords) : 0);
  localparam int unsigned FirstMatrix = Count + 32'(Built.lookup);
  localparam int unsigned OutPerWord = BusBits / Arith.out.bits;
  // A tile's per-row values may begin inside a word. The tag then says where.
  localparam int unsigned TagBits = KindBits + $clog2(gg_pkg::most_rows_per_word(Sides, BusBits));

  // One tile's words of one array.
  typedef struct packed {
    logic [63:0]         base;        // of the batch item
    logic [31:0]         offset;      // from there to the tile
    logic [31:0]         item_words;  // from there to the next item
    logic [WordBits-1:0] last_word;
  } block_t;

  block_t blocks[Kinds], block_q;
  logic [63:0] tile_addr, residual_addr, addr, addr_q, next_item, next_item_q;
  logic [31:0] row_q, column_q, pitch;
  logic [RowBits-1:0] tile_last_row;
  logic [ColBits-1:0] tile_last_col;
  logic [KindBits-1:0] kind_q;
  logic [TagBits-1:0] tag;
  logic [Kinds-1:0] wanted, wanted_q;  // the latter from kind_q on
  logic [1:0] phase_q;
  logic tile_valid, tile_ends_m, tile_ends_item, block_ready, advance, next_tile, last_kind_q;
  logic unused_ends_job, unused_ends_block, unused;

  // Which of these are read depends on the arrays built in.
  assign unused = ^{addresses_i, per_item_i, tile_addr, next_item_q, column_q, row_q, table_i,
                    residual_i, residual_addr};

  gg_tile_addresser #(
    .TileN(TileN),
    .TileM(TileM)
  ) u_tiles (
    .clk_i,
    .rst_i,
    .extent_i,
    .base_i     (c_i.base),
    .stride_i   (c_i.stride),
    .step_n_i   (c_step_n_i),
    .step_m_i   (64'(TileM) / 64'(OutPerWord)),
    .valid_o    (tile_valid),
    .ready_i    (next_tile),
    .addr_o     (tile_addr),
    .last_row_o (tile_last_row),
    .last_col_o (tile_last_col),
    .ends_m_o   (tile_ends_m),
    .ends_item_o(tile_ends_item),
    .ends_job_o (unused_ends_job)
  );

  if (Built.residual) begin : g_residual
    logic [63:0] step_n, step_n_q;
    logic [RowBits+ColBits+3:0] unused_tile;
    logic in_residual_q;

    gg_times #(.Factor(TileN)) u_step (.clk_i, .value_i(residual_i.pitch), .product_o(step_n));

    always_ff @(posedge clk_i) begin
      step_n_q <= step_n;
      if (block_ready) in_residual_q <= 32'(kind_q) == Kinds - 1;
    end

    assign pitch = in_residual_q || !Built.accumulate ? residual_i.pitch : c_i.pitch;

    gg_tile_addresser #(
      .TileN(TileN),
      .TileM(TileM)
    ) u_tiles (
      .clk_i,
      .rst_i,
      .extent_i,
      .base_i     (residual_i.base),
      .stride_i   (residual_i.stride),
      .step_n_i   (step_n_q),
      .step_m_i   (64'(TileM) / 64'(OutPerWord)),
      .valid_o    (unused_tile[0]),
      .ready_i    (next_tile),
      .addr_o     (residual_addr),
      .last_row_o (unused_tile[4+:RowBits]),
      .last_col_o (unused_tile[4+RowBits+:ColBits]),
      .ends_m_o   (unused_tile[1]),
      .ends_item_o(unused_tile[2]),
      .ends_job_o (unused_tile[3])
    );
  end else begin : g_no_residual
    assign residual_addr = '0;
    assign pitch = c_i.pitch;
  end

  for (genvar i = 0; i < Kinds; i++) begin : g_kind
    localparam gg_format_pkg::steps_t Step = gg_pkg::step_of_kind(Sides, Built, i);

    // This is sampled in reset for the first tile, and later for each of the others.
    assign wanted[i] = (steps_i & Step) != '0 && (rst_i || !Step.lookup);

    if (i < Count) begin : g_array
      localparam bit PerRow = Sides[i].per_row;
      localparam int unsigned PerWord = gg_pkg::ceil_div(BusBits, Sides[i].bits);

      logic [63:0] item_q;
      logic [31:0] first, last, total;

      assign first = PerRow ? row_q : column_q;
      assign last  = PerRow ? row_q % PerWord + 32'(tile_last_row) : 32'(tile_last_col);
      assign total = PerRow ? extent_i.n : extent_i.m;
      assign blocks[i] = '{
          base: item_q,
          offset: first / PerWord,
          item_words: total / PerWord + 32'(total % PerWord != 0),
          last_word: WordBits'({last / PerWord})
      };

      always_ff @(posedge clk_i) begin
        if (rst_i) item_q <= addresses_i[i];
        else if (phase_q[1] && kind_q == i && tile_ends_item && per_item_i && block_ready)
          item_q <= next_item_q;
      end
    end else if (Step.lookup) begin : g_table
      assign blocks[i] = '{base: table_i, last_word: WordBits'(TableWords - 1), default: '0};
    end else begin : g_matrix
      assign blocks[i] = '{
          base: Step.residual ? residual_addr : tile_addr,
          last_word: WordBits'({32'(tile_last_col) / OutPerWord}),
          default: '0
      };
    end
  end

  // A wanted block takes three phases: choose its base and offset, add them, offer the sum.
  assign advance   = phase_q[1] ? block_ready : tile_valid && !wanted_q[0];
  assign next_tile = advance && last_kind_q;

  gg_address_sum u_addr (.addr_i(block_q.base), .step_i(block_q.offset), .sum_o(addr));
  gg_address_sum u_item (.addr_i(block_q.base), .step_i(block_q.item_words), .sum_o(next_item));

  always_ff @(posedge clk_i) begin
    block_q     <= blocks[kind_q];
    addr_q      <= addr;
    next_item_q <= next_item;

    if (rst_i || (next_tile && tile_ends_m)) column_q <= '0;
    else if (next_tile) column_q <= column_q + TileM;

    if (rst_i || (next_tile && tile_ends_item)) row_q <= '0;
    else if (next_tile && tile_ends_m) row_q <= row_q + TileN;

    if (rst_i || next_tile) begin
      kind_q      <= '0;
      wanted_q    <= wanted;
      last_kind_q <= Kinds == 1;
    end else if (advance) begin
      kind_q      <= kind_q + 1'b1;
      wanted_q    <= wanted_q >> 1;
      last_kind_q <= 32'(kind_q) + 2 == Kinds;
    end

    if (rst_i || advance) phase_q <= '0;
    else phase_q <= {phase_q[0], tile_valid};
  end

  gg_reader #(
    .Shape   (Shape),
    .RowBits (RowBits),
    .WordBits(WordBits),
    .TagBits (TagBits)
  ) u_reader (
    .clk_i,
    .rst_i,
    .pitch_i          (pitch),
    .block_valid_i    (phase_q[1]),
    .block_ready_o    (block_ready),
    .block_addr_i     (addr_q),
    .block_last_row_i (FirstMatrix < Kinds && int'(kind_q) >= int'(FirstMatrix) ? tile_last_row : '0),
    .block_last_word_i(block_q.last_word),
    .block_tag_i      (TagBits'({row_q, kind_q})),
    .ar_valid_o,
    .ar_ready_i,
    .ar_o,
    .r_valid_i,
    .r_data_i,
    .r_last_i,
    .word_valid_o     (valid_o),
    .word_ready_i     (ready_i),
    .word_o,
    .ends_row_o       (marks_o.ends_row),
    .ends_block_o     (unused_ends_block),
    .tag_o            (tag)
  );

  assign marks_o.kind      = $bits(marks_o.kind)'(tag[KindBits-1:0]);
  assign marks_o.first_row = 8'({tag >> KindBits});
endmodule
