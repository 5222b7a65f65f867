// Lists the words of a convolution's A, one a cycle: for each tile and each block along K, the
// block's words from each of the tile's windows.
//
// A block is consecutive in memory. It has at most a_burst words, and ends with a row of the
// filter. It ends with each tap if the next tap is elsewhere, or if that makes the parts of
// neighbouring windows adjoin, so that a whole row of the image is read as one run.
module gg_conv_walker #(
  parameter gg_pkg::shape_t Shape   = gg_pkg::DefaultShape,
  parameter int unsigned    PerWord = 16
) (
  input  logic            clk_i,
  input  logic            rst_i,
  input  gg_pkg::extent_t extent_i,
  input  gg_pkg::matrix_t matrix_i,      // its pitch is that of the pixels
  input  gg_pkg::image_t  image_i,
  input  logic [31:0]     last_k_i,
  output logic            valid_o,
  input  logic            ready_i,       // stalls every stage: register it
  output logic [63:0]     addr_o,        // in words; arbitrary for padding
  output logic            is_padding_o,
  output logic            follows_o,     // addr_o is one more than that of the word before
  output logic            ends_tap_o,
  output logic            ends_row_o,
  output logic            ends_block_o,
  output logic            ends_tile_o,
  output logic            ends_job_o
);
  localparam int unsigned TileN = Shape.pes * Shape.inner_n;
  localparam int unsigned TileM = Shape.lanes * Shape.inner_m;
  localparam int unsigned WordBits = gg_pkg::index_bits(Shape.a_burst);
  localparam int unsigned KBits = 32 - $clog2(PerWord);

  // Words from an image's first pixel. It may wrap outside the image, where it is never used.
  typedef logic [KBits+16:0] offset_t;
  // A row or column of the image. Those before the first wrap to more than any size.
  typedef logic [17:0] place_t;

  typedef struct packed {
    place_t  place;
    offset_t offset;
  } spot_t;

  // A word of a window. Each flag says that the count above it is 0.
  typedef struct packed {
    spot_t            x;
    logic [KBits-1:0] words_left;
    logic             ends_k;
    logic [15:0]      tap_words_left;
    logic             ends_tap;
    logic [7:0]       taps_left;
    logic             is_last_tap;
  } term_t;

  // A window, by its first tap.
  typedef struct packed {
    spot_t       y;
    spot_t       x;
    logic [15:0] columns_left;
    logic        is_last_column;
  } window_t;

  typedef struct packed {
    logic follows;
    logic ends_tap;
    logic ends_row;
    logic ends_block;
    logic ends_tile;
    logic ends_item;
    logic ends_job;
  } marks_t;

  // A place stops once it is past the largest image, so that it cannot wrap back into this one.
  function automatic spot_t moved(spot_t spot, logic [7:0] pixels, offset_t words);
    return '{
        place: spot.place[17:16] == 2'b01 ? spot.place : spot.place + place_t'(pixels),
        offset: spot.offset + words
    };
  endfunction

  // ---- What stays the same through a call ----

  logic [39:0] y_stride, y_dilation, y_pad, x_stride, x_dilation, x_pad;  // in words
  logic [15:0] last_tap_word_q, last_column_q;
  logic [7:0] last_tap_q;
  logic [WordBits-1:0] adjoining_word_q;
  offset_t origin_q, tap_gap_q;
  logic y_done, x_done, preparing_q, is_dense_q, joins_taps_q, may_adjoin_q, unused;
  term_t first_term;
  window_t first_window;

  // K says how many rows the filter has.
  assign unused = ^{image_i, last_k_i};

  gg_multiples u_y_steps (
    .clk_i,
    .rst_i,
    .pitch_i   (image_i.pitch),
    .factors_i ({image_i.y.stride, image_i.y.dilation, image_i.y.pad}),
    .products_o({y_stride, y_dilation, y_pad}),
    .done_o    (y_done)
  );

  gg_multiples u_x_steps (
    .clk_i,
    .rst_i,
    .pitch_i   (matrix_i.pitch),
    .factors_i ({image_i.x.stride, image_i.x.dilation, image_i.x.pad}),
    .products_o({x_stride, x_dilation, x_pad}),
    .done_o    (x_done)
  );

  always_ff @(posedge clk_i) begin
    preparing_q      <= rst_i || !(y_done && x_done);
    last_tap_word_q  <= (image_i.channels - 1'b1) >> $clog2(PerWord);
    last_tap_q       <= image_i.x.taps - 1'b1;
    last_column_q    <= image_i.out_width - 1'b1;
    origin_q         <= -(offset_t'(y_pad) + offset_t'(x_pad));
    tap_gap_q        <= offset_t'(x_dilation) - offset_t'(last_tap_word_q);
    is_dense_q       <= matrix_i.pitch == 32'(last_tap_word_q) + 1 && image_i.x.dilation == 1;
    joins_taps_q     <= is_dense_q && !(image_i.x.stride == 1 && may_adjoin_q);
    may_adjoin_q     <= x_stride != 0 && x_stride <= 40'(Shape.a_burst);
    adjoining_word_q <= WordBits'(x_stride) - 1'b1;
  end

  assign first_term = '{
      x: '0,
      words_left: last_k_i[31-:KBits],
      ends_k: last_k_i[31-:KBits] == 0,
      tap_words_left: last_tap_word_q,
      ends_tap: last_tap_word_q == 0,
      taps_left: last_tap_q,
      is_last_tap: last_tap_q == 0
  };
  assign first_window = '{
      y: '{place: -place_t'(image_i.y.pad), offset: origin_q},
      x: '{place: -place_t'(image_i.x.pad), offset: '0},
      columns_left: last_column_q,
      is_last_column: last_column_q == 0
  };

  // ---- The walk. It pauses for a cycle to take each tile. ----

  logic [gg_pkg::index_bits(TileN)-1:0] last_row, last_row_q, rows_left_q;
  logic [gg_pkg::index_bits(TileM)-1:0] unused_last_col;
  logic [WordBits-1:0] word_q;
  term_t term_q, block_term_q, next_term;
  window_t window_q, tile_window_q, next_window;
  spot_t term_y_q;
  marks_t marks;
  logic tile_valid, tile_ends_m, tile_ends_item, tile_ends_job, ends_m_q, ends_item_q, ends_job_q;
  logic in_tile_q, has_one_row_q, is_last_row_q, steps, new_item_q, follows_q;

  gg_tile_walker #(
    .TileN(TileN),
    .TileM(TileM)
  ) u_tiles (
    .clk_i,
    .rst_i,
    .extent_i,
    .valid_o    (tile_valid),
    .ready_i    (!in_tile_q && !preparing_q),
    .last_row_o (last_row),
    .last_col_o (unused_last_col),
    .ends_m_o   (tile_ends_m),
    .ends_item_o(tile_ends_item),
    .ends_job_o (tile_ends_job)
  );

  assign steps = in_tile_q && ready_i;

  always_comb begin
    marks.follows    = follows_q;
    marks.ends_tap   = term_q.ends_tap;
    marks.ends_row   = word_q == WordBits'(Shape.a_burst - 1) || term_q.ends_k ||
                       (term_q.ends_tap && (term_q.is_last_tap || !joins_taps_q));
    marks.ends_block = marks.ends_row && is_last_row_q;
    marks.ends_tile  = term_q.ends_k && is_last_row_q;
    marks.ends_item  = marks.ends_tile && ends_item_q;
    marks.ends_job   = marks.ends_tile && ends_job_q;
  end

  always_comb begin
    next_term = '{
        x: moved(term_q.x, term_q.ends_tap ? image_i.x.dilation : '0,
                 term_q.ends_tap ? tap_gap_q : offset_t'(1)),
        words_left: term_q.words_left - 1'b1,
        ends_k: term_q.words_left == 1,
        tap_words_left: term_q.ends_tap ? last_tap_word_q : term_q.tap_words_left - 1'b1,
        ends_tap: term_q.ends_tap ? first_term.ends_tap : term_q.tap_words_left == 1,
        taps_left: term_q.taps_left - 8'(term_q.ends_tap),
        is_last_tap: term_q.taps_left == 8'(term_q.ends_tap)
    };
    if (term_q.ends_tap && term_q.is_last_tap) begin
      next_term.x           = '0;
      next_term.taps_left   = first_term.taps_left;
      next_term.is_last_tap = first_term.is_last_tap;
    end

    if (window_q.is_last_column) begin
      next_window   = first_window;
      next_window.y = moved(window_q.y, image_i.y.stride, offset_t'(y_stride));
    end else begin
      next_window = '{
          y: window_q.y,
          x: moved(window_q.x, image_i.x.stride, offset_t'(x_stride)),
          columns_left: window_q.columns_left - 1'b1,
          is_last_column: window_q.columns_left == 1
      };
    end
  end

  always_ff @(posedge clk_i) begin
    if (rst_i || preparing_q) in_tile_q <= 1'b0;
    else in_tile_q <= in_tile_q ? !(ready_i && marks.ends_tile) : tile_valid;

    if (!in_tile_q) begin
      {ends_m_q, ends_item_q, ends_job_q} <= {tile_ends_m, tile_ends_item, tile_ends_job};
      {last_row_q, rows_left_q} <= {2{last_row}};
      {has_one_row_q, is_last_row_q} <= {2{last_row == 0}};
      {term_q, block_term_q} <= {2{first_term}};
      {term_y_q, word_q, follows_q} <= '0;
    end else if (ready_i) begin
      term_q    <= marks.ends_row && !marks.ends_block ? block_term_q : next_term;
      word_q    <= marks.ends_row ? '0 : word_q + 1'b1;
      follows_q <= !marks.ends_row || (!marks.ends_block && !window_q.is_last_column &&
                                       may_adjoin_q && word_q == adjoining_word_q);
      if (marks.ends_row) begin
        rows_left_q   <= is_last_row_q ? last_row_q : rows_left_q - 1'b1;
        is_last_row_q <= is_last_row_q ? has_one_row_q : rows_left_q == 1;
      end
      if (marks.ends_block) block_term_q <= next_term;
      if (marks.ends_block && term_q.ends_tap && term_q.is_last_tap) begin
        term_y_q <= moved(term_y_q, image_i.y.dilation, offset_t'(y_dilation));
      end
    end

    new_item_q <= preparing_q || (steps && marks.ends_item);
    if (new_item_q) begin
      {window_q, tile_window_q} <= {2{first_window}};
    end else if (steps && marks.ends_tile && ends_m_q) begin
      {window_q, tile_window_q} <= {2{next_window}};
    end else if (steps && marks.ends_row) begin
      window_q <= marks.ends_block ? tile_window_q : next_window;
    end
  end

  // ---- From a window and a term to an address, in three stages ----

  marks_t [2:0] marks_q;
  logic [2:0] valid_q;
  place_t y_q, x_q;
  offset_t window_offset_q, term_offset_q, offset_q;
  logic [63:0] item_q, next_item, addr;
  logic is_outside_q, unused_ends_item;

  gg_address_sum u_next_item (.addr_i(item_q), .step_i(matrix_i.stride), .sum_o(next_item));
  gg_address_sum #(.StepBits($bits(offset_t))) u_addr (
    .addr_i(item_q), .step_i(offset_q), .sum_o(addr)
  );

  always_ff @(posedge clk_i) begin
    if (ready_i) begin
      y_q             <= window_q.y.place + term_y_q.place;
      x_q             <= window_q.x.place + term_q.x.place;
      window_offset_q <= window_q.y.offset + window_q.x.offset;
      term_offset_q   <= term_y_q.offset + term_q.x.offset;

      is_outside_q <= y_q >= place_t'(image_i.y.size) || x_q >= place_t'(image_i.x.size);
      offset_q     <= window_offset_q + term_offset_q;

      is_padding_o <= is_outside_q;
      addr_o       <= addr;
      marks_q      <= {marks_q[1:0], marks};
    end

    if (rst_i) begin
      valid_q <= '0;
      item_q  <= matrix_i.base;
    end else if (ready_i) begin
      valid_q <= {valid_q[1:0], in_tile_q};
      if (valid_q[1] && marks_q[1].ends_item) item_q <= next_item;
    end
  end

  assign valid_o = valid_q[2];
  assign {follows_o, ends_tap_o, ends_row_o, ends_block_o, ends_tile_o, unused_ends_item,
          ends_job_o} = marks_q[2];
endmodule
