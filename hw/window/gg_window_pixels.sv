// Lists the pixels of each row of the result, one a cycle, with the place of their windows.
module gg_window_pixels #(
  parameter int unsigned TileN = 16
) (
  input  logic                  clk_i,
  input  logic                  rst_i,
  input  gg_pkg::axis_t         x_i,
  input  gg_window_pkg::plan_t  plan_i,
  input  logic                  row_valid_i,
  output logic                  row_ready_o,
  input  gg_window_pkg::row_t   row_i,
  output logic                  valid_o,
  input  logic                  ready_i,
  output gg_window_pkg::pixel_t pixel_o
);
  import gg_window_pkg::*;

  localparam int unsigned TileBits = gg_format_pkg::larger($clog2(TileN), 3);

  pixel_t pixel;
  place_t left_q;
  entry_t left_entries_q;
  logic has_room, steps, new_row, moves, last_column, ends_item, fills_tile, unused;
  logic [3:0] unused_firsts;

  assign unused      = ^{x_i, plan_i};
  assign steps       = row_valid_i && has_room;
  assign row_ready_o = has_room && pixel.ends_row;
  assign new_row     = rst_i || (steps && pixel.ends_row);

  gg_countdown #(.Bits(8)) u_repeats (
    .clk_i, .rst_i(new_row), .last_i(plan_i.last.repeat_x), .next_i(steps),
    .first_o(unused_firsts[0]), .last_o(moves)
  );
  gg_countdown #(.Bits(16)) u_columns (
    .clk_i, .rst_i(new_row), .last_i(plan_i.last.result_column), .next_i(steps),
    .first_o(unused_firsts[1]), .last_o(last_column)
  );
  gg_countdown u_results (
    .clk_i, .rst_i, .last_i(plan_i.last.result), .next_i(steps),
    .first_o(unused_firsts[2]), .last_o(ends_item)
  );
  gg_countdown #(.Bits(TileBits)) u_tile_rows (
    .clk_i, .rst_i(rst_i || (steps && ends_item)), .last_i(TileBits'(TileN - 1)), .next_i(steps),
    .first_o(unused_firsts[3]), .last_o(fills_tile)
  );

  always_ff @(posedge clk_i) begin
    if (new_row) begin
      left_q         <= -place_t'(x_i.pad);
      left_entries_q <= '0;
    end else if (steps && moves && !is_past_any_image(left_q)) begin
      left_q         <= left_q + place_t'(x_i.stride);
      left_entries_q <= left_entries_q + plan_i.stride_x;
    end
  end

  assign pixel = '{
      row: row_i,
      left: left_q,
      left_entries: left_entries_q,
      ends_row: last_column || ends_item,
      ends_tile: fills_tile || ends_item
  };

  gg_skid #(
    .Width($bits(pixel))
  ) u_pixels (
    .clk_i,
    .rst_i,
    .in_valid_i (row_valid_i),
    .in_ready_o (has_room),
    .in_data_i  (pixel),
    .out_valid_o(valid_o),
    .out_ready_i(ready_i),
    .out_data_o (pixel_o)
  );
endmodule
