// The window engine's limits, and what its parts tell each other.
//
// An entry of a buffer holds window_lanes channels or a bus word, whichever is more. A group is the
// window_lanes channels that are worked on together.
package gg_window_pkg;

  localparam int unsigned LineEntries = 4096;
  localparam int unsigned WeightedTaps = 64;
  localparam int unsigned EntryBits = $clog2(LineEntries);

  // Cycles from a buffer's address to its values, and from there to a lane's sum.
  localparam int unsigned BufferLatency = 3;
  localparam int unsigned LaneLatency = 5;

  // Enough for 255 x 255 bytes of either sign.
  localparam int unsigned SumBits = 25;

  // A place in the line buffer, or a distance there. It wraps, since the buffer is a ring.
  typedef logic [EntryBits-1:0] entry_t;

  // A place along an axis, in two's complement. Windows stop moving once they are past any image.
  typedef logic [17:0] place_t;

  // Rows of the image, counted on through the batch. It wraps, but no two are 2^17 apart.
  typedef logic [17:0] rows_t;

  // The last index of each loop over a call.
  typedef struct packed {
    logic [31:0] item;
    logic [15:0] image_row;
    logic [15:0] image_column;
    logic [31:0] result;  // of an item
    logic [15:0] result_column;
    logic [7:0]  repeat_y;
    logic [7:0]  repeat_x;
    logic [7:0]  tap_y;
    logic [7:0]  tap_x;
    logic [15:0] weight;
  } lasts_t;

  // What follows from a call's arguments.
  typedef struct packed {
    lasts_t             last;
    logic [15:0]        height;         // 0 if the image has no pixels
    logic [15:0]        reach;          // rows from a window's first to its last
    logic [31:0]        last_col;
    logic [31:0]        last_word;      // of a pixel
    logic [31:0]        last_row_word;  // of a row whose pixels have no gap between them
    logic [31:0]        pixel_entries;
    logic [EntryBits:0] row_entries;
    entry_t             item_entries;
    entry_t             corner;         // from an image's first pixel to its first window's
    entry_t             stride_y;
    entry_t             stride_x;
    entry_t             dilation_y;
    entry_t             dilation_x;
  } plan_t;

  // One row of the result.
  typedef struct packed {
    place_t top;
    entry_t corner;      // of its first window
    rows_t  first_kept;  // the first row of the image that is still needed after it
    logic   ends_job;
  } row_t;

  // One pixel of the result.
  typedef struct packed {
    row_t   row;
    place_t left;
    entry_t left_entries;  // from the row's corner to its own
    logic   ends_row;
    logic   ends_tile;     // of C, which the epilogue and the writer go by
  } pixel_t;

  // Where a tap stands among the others.
  typedef struct packed {
    logic       starts_window;
    logic [7:0] group;  // the low bits
    logic       ends_pixel;
    logic       ends_tile;
  } marks_t;

  function automatic logic is_past_any_image(place_t place);
    return place >> 16 == 1;
  endfunction

  // Each of these reads only some fields of its argument.
  // verilator lint_off UNUSEDSIGNAL
  function automatic int unsigned entry_channels(gg_pkg::shape_t shape);
    return gg_format_pkg::larger(shape.window_lanes, shape.bus_bytes);
  endfunction

  function automatic int unsigned filter_entries(gg_pkg::shape_t shape);
    return WeightedTaps * gg_pkg::ceil_div(shape.lanes * shape.inner_m, entry_channels(shape));
  endfunction

  // The groups whose sums are queued together, so that a word is at least a beat of the epilogue.
  function automatic int unsigned groups_per_word(gg_pkg::shape_t shape);
    return gg_pkg::ceil_div(shape.store_elements, shape.window_lanes);
  endfunction
  // verilator lint_on UNUSEDSIGNAL

endpackage
