// Walks each pixel's window, a tap a cycle: by group, and then down and across. It waits only for a
// pixel, or for room for a word of sums, so a window has no gap in it.
module gg_window_taps #(
  parameter  gg_pkg::shape_t Shape      = gg_pkg::DefaultShape,
  localparam int unsigned    FilterBits = $clog2(gg_window_pkg::filter_entries(Shape))
) (
  input  logic                  clk_i,
  input  logic                  rst_i,
  input  gg_pkg::args_t         job_i,
  input  gg_window_pkg::plan_t  plan_i,
  output gg_pkg::activity_e     activity_o,

  input  logic                  valid_i,
  output logic                  ready_o,
  input  gg_window_pkg::pixel_t pixel_i,
  output gg_window_pkg::rows_t  first_kept_o,

  input  logic                  has_room_i,
  output logic                  takes_room_o,  // with the last tap of a word of sums

  // A tap, two cycles after it was counted.
  output gg_window_pkg::entry_t entry_o,
  output logic [FilterBits-1:0] filter_entry_o,
  output logic                  is_padding_o,
  output logic                  ends_word_o,
  output gg_window_pkg::marks_t marks_o
);
  import gg_window_pkg::*;

  localparam int unsigned GroupBits = gg_format_pkg::larger(
      $clog2(gg_pkg::ceil_div(Shape.lanes * Shape.inner_m, Shape.window_lanes)), 3
  );
  localparam int unsigned PerEntry = entry_channels(Shape) / Shape.window_lanes;
  localparam int unsigned PerWord = groups_per_word(Shape);

  gg_pkg::axis_t x, y;
  logic unused;

  assign {x, y} = {job_i.image.x, job_i.image.y};
  assign unused = ^{job_i, plan_i, x, y};

  // ---- Counting. Each of the ends_ signals includes the one before. ----

  logic [GroupBits-1:0] group_q;
  logic first_x, first_y, last_x, last_y, last_group, unused_first;
  logic steps, ends_line, ends_window, ends_pixel, started_q, finished_q;

  assign steps        = valid_i && has_room_i;
  assign ends_line    = steps && last_x;
  assign ends_window  = ends_line && last_y;
  assign ends_pixel   = ends_window && last_group;
  assign ready_o      = ends_pixel;
  assign takes_room_o = ends_window && (last_group || 32'(group_q) % PerWord == PerWord - 1);

  gg_countdown #(.Bits(8)) u_across (
    .clk_i, .rst_i, .last_i(plan_i.last.tap_x), .next_i(steps),
    .first_o(first_x), .last_o(last_x)
  );
  gg_countdown #(.Bits(8)) u_down (
    .clk_i, .rst_i, .last_i(plan_i.last.tap_y), .next_i(ends_line),
    .first_o(first_y), .last_o(last_y)
  );
  gg_countdown #(.Bits(GroupBits)) u_groups (
    .clk_i, .rst_i, .last_i(GroupBits'({plan_i.last_col / Shape.window_lanes})),
    .next_i(ends_window), .first_o(unused_first), .last_o(last_group)
  );

  always_ff @(posedge clk_i) begin
    if (rst_i || ends_pixel) group_q <= '0;
    else if (ends_window) group_q <= group_q + 1'b1;

    if (rst_i) begin
      {started_q, finished_q, first_kept_o} <= '0;
    end else begin
      if (steps) started_q <= 1'b1;
      if (ends_pixel && pixel_i.ends_row) begin
        {finished_q, first_kept_o} <= {pixel_i.row.ends_job, pixel_i.row.first_kept};
      end
    end

    if (rst_i) activity_o <= gg_pkg::Fill;
    else if (steps) activity_o <= gg_pkg::Compute;
    else if (!started_q) activity_o <= gg_pkg::Fill;
    else if (finished_q) activity_o <= gg_pkg::Tail;
    else activity_o <= valid_i ? gg_pkg::WaitDrain : gg_pkg::WaitA;
  end

  // ---- From the window's corner to the tap, in pixels and in entries ----

  logic [15:0] across_q, down_q;
  entry_t across_entries_q, down_entries_q;
  logic [FilterBits-1:0] tap_entries_q;

  always_ff @(posedge clk_i) begin
    if (rst_i || ends_line) begin
      {across_q, across_entries_q} <= '0;
    end else if (steps) begin
      across_q         <= across_q + 16'(x.dilation);
      across_entries_q <= across_entries_q + plan_i.dilation_x;
    end

    if (rst_i || ends_window) begin
      {down_q, down_entries_q} <= '0;
    end else if (ends_line) begin
      down_q         <= down_q + 16'(y.dilation);
      down_entries_q <= down_entries_q + plan_i.dilation_y;
    end

    if (rst_i || ends_window) tap_entries_q <= '0;
    else if (steps) tap_entries_q <= tap_entries_q + FilterBits'(plan_i.pixel_entries);
  end

  // ---- The tap's place, in two stages ----

  place_t x_q, y_q;
  entry_t line_q, in_line_q;
  logic [FilterBits-1:0] filter_entry_q;
  logic [GroupBits-1:0] tap_group_q;
  logic starts_window_q, ends_word_q, ends_pixel_q, ends_tile_q;

  always_ff @(posedge clk_i) begin
    x_q             <= pixel_i.left + place_t'(across_q);
    y_q             <= pixel_i.row.top + place_t'(down_q);
    line_q          <= pixel_i.row.corner + down_entries_q;
    in_line_q       <= pixel_i.left_entries + across_entries_q;
    filter_entry_q  <= tap_entries_q;
    tap_group_q     <= group_q;
    starts_window_q <= first_x && first_y;
    ends_word_q     <= !rst_i && takes_room_o;
    ends_pixel_q    <= ends_pixel;
    ends_tile_q     <= pixel_i.ends_tile;

    // A place before the image is negative, and so is taken for a large one.
    is_padding_o   <= x_q >= place_t'(x.size) || y_q >= place_t'(y.size);
    entry_o        <= line_q + in_line_q + entry_t'({32'(tap_group_q) / PerEntry});
    filter_entry_o <= filter_entry_q + FilterBits'({32'(tap_group_q) / PerEntry});
    ends_word_o    <= !rst_i && ends_word_q;
    marks_o        <= '{
        starts_window: starts_window_q,
        group: 8'(tap_group_q),
        ends_pixel: ends_pixel_q,
        ends_tile: ends_tile_q
    };
  end
endmodule
