// Works out a call's distances in the line buffer, and whether it keeps to the engine's limits.
// That takes a dozen products, but only once a call, so they are made serially, in two rounds.
module gg_window_plan #(
  parameter gg_pkg::shape_t Shape = gg_pkg::DefaultShape
) (
  input  logic                 clk_i,
  input  logic                 begins_i,  // the other inputs are constant from the next cycle
  input  gg_pkg::image_t       image_i,
  input  gg_pkg::extent_t      extent_i,
  output logic                 ready_o,   // the other outputs hold
  output logic                 is_bad_o,
  output gg_window_pkg::plan_t plan_o
);
  import gg_window_pkg::*;

  localparam int unsigned TileM = Shape.lanes * Shape.inner_m;
  localparam int unsigned ColBits = gg_pkg::index_bits(TileM);
  localparam int unsigned WordBits = $clog2(2 ** ColBits / Shape.bus_bytes + 1);
  localparam int unsigned RowBits = 16 + WordBits;
  localparam int unsigned HeldBits = EntryBits + 1;

  // The cycles in which the rounds start, and the first in which all is known.
  localparam int unsigned First = 1;
  localparam int unsigned Second = First + gg_format_pkg::larger(WordBits, 8) + 2;
  localparam int unsigned Ready = Second + HeldBits + 2;

  gg_pkg::axis_t x, y;
  logic [$clog2(Ready+1)-1:0] cycle_q;
  lasts_t last_q;
  logic [31:0] m;
  logic first_q, second_q, unused;

  assign {x, y, m} = {image_i.x, image_i.y, extent_i.m};
  assign unused    = ^{image_i, x, y};

  always_ff @(posedge clk_i) begin
    if (begins_i) begin
      {cycle_q, first_q, second_q, ready_o} <= '0;
    end else if (!ready_o) begin
      cycle_q  <= cycle_q + 1'b1;
      first_q  <= 32'(cycle_q) == First - 1;
      second_q <= 32'(cycle_q) == Second - 1;
      ready_o  <= 32'(cycle_q) == Ready - 1;
    end
  end

  // ---- Along a row ----

  logic [ColBits-1:0] last_col;
  logic [WordBits-1:0] words_q, entries_q;  // of a pixel
  logic [RowBits-1:0] row_words, row_entries;
  logic [15:0] taps, reach;
  entry_t stride_x, dilation_x, pad_x;

  assign last_col = ColBits'(m) - 1'b1;

  always_ff @(posedge clk_i) begin
    words_q   <= WordBits'({32'(last_col) / Shape.bus_bytes + 1});
    entries_q <= WordBits'({32'(last_col) / entry_channels(Shape) + 1});
  end

  gg_serial_mul #(.Bits(16)) u_taps (
    .clk_i, .start_i(first_q), .a_i(16'(y.taps)), .b_i(x.taps), .product_o(taps)
  );
  gg_serial_mul #(.Bits(16)) u_reach (
    .clk_i, .start_i(first_q), .a_i(16'(y.dilation)), .b_i(last_q.tap_y), .product_o(reach)
  );
  gg_serial_mul #(.Bits(RowBits), .Steps(WordBits)) u_row_words (
    .clk_i, .start_i(first_q), .a_i(RowBits'(x.size)), .b_i(words_q), .product_o(row_words)
  );
  gg_serial_mul #(.Bits(RowBits), .Steps(WordBits)) u_row_entries (
    .clk_i, .start_i(first_q), .a_i(RowBits'(x.size)), .b_i(entries_q), .product_o(row_entries)
  );
  gg_serial_mul #(.Bits(EntryBits)) u_stride_x (
    .clk_i, .start_i(first_q), .a_i(entry_t'(entries_q)), .b_i(x.stride), .product_o(stride_x)
  );
  gg_serial_mul #(.Bits(EntryBits)) u_dilation_x (
    .clk_i, .start_i(first_q), .a_i(entry_t'(entries_q)), .b_i(x.dilation), .product_o(dilation_x)
  );
  gg_serial_mul #(.Bits(EntryBits)) u_pad_x (
    .clk_i, .start_i(first_q), .a_i(entry_t'(entries_q)), .b_i(x.pad), .product_o(pad_x)
  );

  // ---- Down the image ----

  logic [15:0] height_q, held_rows_q;
  logic [2*HeldBits-1:0] held_entries;
  entry_t row, item, stride_y, dilation_y, pad_y;

  assign row = entry_t'(row_entries);

  always_ff @(posedge clk_i) begin
    height_q    <= x.size == 0 || m == 0 ? '0 : y.size;
    held_rows_q <= reach < height_q ? reach + 1'b1 : height_q;
  end

  gg_serial_mul #(.Bits(2 * HeldBits), .Steps(HeldBits)) u_held (
    .clk_i,
    .start_i  (second_q),
    .a_i      ((2 * HeldBits)'(row_entries[HeldBits-1:0])),
    .b_i      (held_rows_q[HeldBits-1:0]),
    .product_o(held_entries)
  );
  gg_serial_mul #(.Bits(EntryBits), .Steps(EntryBits)) u_item (
    .clk_i, .start_i(second_q), .a_i(row), .b_i(entry_t'(height_q)), .product_o(item)
  );
  gg_serial_mul #(.Bits(EntryBits)) u_stride_y (
    .clk_i, .start_i(second_q), .a_i(row), .b_i(y.stride), .product_o(stride_y)
  );
  gg_serial_mul #(.Bits(EntryBits)) u_dilation_y (
    .clk_i, .start_i(second_q), .a_i(row), .b_i(y.dilation), .product_o(dilation_y)
  );
  gg_serial_mul #(.Bits(EntryBits)) u_pad_y (
    .clk_i, .start_i(second_q), .a_i(row), .b_i(y.pad), .product_o(pad_y)
  );

  // ---- The limits, and the plan ----

  logic [ColBits-1:0] last_col_q;
  logic [RowBits-1:0] last_row_word_q;
  logic too_wide_q, too_many_taps_q, factor_too_large_q;
  entry_t corner_q;

  always_ff @(posedge clk_i) begin
    too_wide_q         <= m[31:ColBits+1] != 0 || m[ColBits:0] > TileM[ColBits:0];
    too_many_taps_q    <= image_i.operation.depthwise && taps > 16'(WeightedTaps);
    factor_too_large_q <= height_q != 0 && (row_entries >> HeldBits != 0 ||
                                            held_rows_q >> HeldBits != 0);
    is_bad_o           <= too_wide_q || too_many_taps_q || factor_too_large_q ||
                          held_entries > (2 * HeldBits)'(LineEntries);

    last_col_q      <= last_col;
    last_row_word_q <= row_words - 1'b1;
    corner_q        <= -(pad_y + pad_x);
    last_q          <= '{
        item: extent_i.batch - 1,
        image_row: y.size - 1'b1,
        image_column: x.size - 1'b1,
        result: extent_i.n - 1,
        result_column: image_i.out_width - 1'b1,
        repeat_y: y.repeats - 1'b1,
        repeat_x: x.repeats - 1'b1,
        tap_y: y.taps - 1'b1,
        tap_x: x.taps - 1'b1,
        weight: (taps - 1'b1) % 16'(WeightedTaps)
    };
  end

  assign plan_o = '{
      last: last_q,
      height: height_q,
      reach: reach,
      last_col: 32'(last_col_q),
      last_word: 32'(last_col_q) / Shape.bus_bytes,
      last_row_word: 32'(last_row_word_q),
      pixel_entries: 32'(entries_q),
      row_entries: row_entries[EntryBits:0],
      item_entries: item,
      corner: corner_q,
      stride_y: stride_y,
      stride_x: stride_x,
      dilation_y: dilation_y,
      dilation_x: dilation_x
  };
endmodule
