// Depthwise layers and pooling: an image in, and sums out for the core's epilogue.
//
//            +- B port - filter ------------------------+
//   reader --+                                          +- sums
//            +- A port - line buffer -------------------+
//                         |               ^
//                        rows - pixels - taps
//
// Each pixel is read once, into a ring that holds the rows under a window and as many more as fit.
module gg_window_engine #(
  parameter  gg_pkg::shape_t        Shape   = gg_pkg::DefaultShape,
  parameter  gg_format_pkg::arith_t Arith   = gg_format_pkg::DefaultArith,
  localparam int unsigned           BusBits = 8 * Shape.bus_bytes,
  localparam int unsigned           OutBits = Shape.store_elements * Arith.acc.bits,
  localparam int unsigned           ColBits = gg_pkg::index_bits(Shape.lanes * Shape.inner_m)
) (
  input  logic                    clk_i,
  input  logic                    begins_i,
  input  gg_pkg::args_t           job_i,
  output logic                    checked_o,
  output logic                    is_bad_o,   // once checked_o: the call is past a limit
  input  logic                    rst_i,      // falls only after checked_o
  output logic                    read_all_o,
  output gg_pkg::activity_e       activity_o,

  // A's port, and then B's first.
  output logic [1:0]              ar_valid_o,
  input  logic [1:0]              ar_ready_i,
  output gg_pkg::burst_t          ar_o,
  input  logic [1:0]              r_valid_i,
  input  logic [1:0][BusBits-1:0] r_data_i,

  output logic                    valid_o,
  input  logic                    ready_i,
  output logic [OutBits-1:0]      sums_o,
  output logic                    ends_row_o,
  output logic                    ends_tile_o,
  output logic [ColBits-1:0]      last_col_o
);
  import gg_window_pkg::*;

  plan_t plan;
  row_t row;
  pixel_t pixel;
  rows_t first_kept;
  entry_t entry;
  marks_t marks;
  logic [$clog2(filter_entries(Shape))-1:0] filter_entry;
  logic [Shape.window_lanes-1:0][7:0] values, weights;
  logic filter_stored, row_stored, row_valid, row_ready, has_room, takes_room;
  logic pixel_valid, pixel_ready, is_padding, ends_word;

  assign last_col_o = ColBits'(plan.last_col);

  gg_window_plan #(
    .Shape(Shape)
  ) u_plan (
    .clk_i,
    .begins_i,
    .image_i (job_i.image),
    .extent_i(job_i.extent),
    .ready_o (checked_o),
    .is_bad_o,
    .plan_o  (plan)
  );

  gg_window_reader #(
    .Shape(Shape)
  ) u_reader (
    .clk_i,
    .rst_i,
    .job_i,
    .plan_i      (plan),
    .first_kept_i(first_kept),
    .arrives_i   (r_valid_i[0]),
    .done_o      (read_all_o),
    .a_valid_o   (ar_valid_o[0]),
    .a_ready_i   (ar_ready_i[0]),
    .b_valid_o   (ar_valid_o[1]),
    .b_ready_i   (ar_ready_i[1]),
    .ar_o
  );

  gg_window_buffer #(
    .Shape  (Shape),
    .Entries(LineEntries)
  ) u_lines (
    .clk_i,
    .rst_i,
    .last_word_i   (plan.last_word),
    .last_pixel_i  (plan.last.image_column),
    .write_i       (r_valid_i[0]),
    .word_i        (r_data_i[0]),
    .row_stored_o  (row_stored),
    .entry_i       (entry),
    .group_i       (marks.group),
    .is_absent_i   (is_padding),
    .absent_value_i(job_i.image.pad_value[7:0]),
    .values_o      (values)
  );

  gg_window_buffer #(
    .Shape  (Shape),
    .Entries(filter_entries(Shape))
  ) u_filter (
    .clk_i,
    .rst_i,
    .last_word_i   (plan.last_word),
    .last_pixel_i  (plan.last.weight),
    .write_i       (r_valid_i[1]),
    .word_i        (r_data_i[1]),
    .row_stored_o  (filter_stored),
    .entry_i       (filter_entry),
    .group_i       (marks.group),
    .is_absent_i   (!job_i.image.operation.depthwise),
    .absent_value_i(8'd1),
    .values_o      (weights)
  );

  gg_window_rows u_rows (
    .clk_i,
    .rst_i,
    .job_i,
    .plan_i         (plan),
    .filter_stored_i(filter_stored),
    .row_stored_i   (row_stored),
    .valid_o        (row_valid),
    .ready_i        (row_ready),
    .row_o          (row)
  );

  gg_window_pixels #(
    .TileN(Shape.pes * Shape.inner_n)
  ) u_pixels (
    .clk_i,
    .rst_i,
    .x_i        (job_i.image.x),
    .plan_i     (plan),
    .row_valid_i(row_valid),
    .row_ready_o(row_ready),
    .row_i      (row),
    .valid_o    (pixel_valid),
    .ready_i    (pixel_ready),
    .pixel_o    (pixel)
  );

  gg_window_taps #(
    .Shape(Shape)
  ) u_taps (
    .clk_i,
    .rst_i,
    .job_i,
    .plan_i        (plan),
    .activity_o,
    .valid_i       (pixel_valid),
    .ready_o       (pixel_ready),
    .pixel_i       (pixel),
    .first_kept_o  (first_kept),
    .has_room_i    (has_room),
    .takes_room_o  (takes_room),
    .entry_o       (entry),
    .filter_entry_o(filter_entry),
    .is_padding_o  (is_padding),
    .ends_word_o   (ends_word),
    .marks_o       (marks)
  );

  gg_window_sums #(
    .Shape(Shape),
    .Arith(Arith)
  ) u_sums (
    .clk_i,
    .rst_i,
    .takes_maximum_i(job_i.image.operation.max_pool),
    .last_col_i     (plan.last_col),
    .has_room_o     (has_room),
    .takes_room_i   (takes_room),
    .ends_word_i    (ends_word),
    .marks_i        (marks),
    .values_i       (values),
    .weights_i      (weights),
    .valid_o,
    .ready_i,
    .sums_o,
    .ends_row_o,
    .ends_tile_o
  );
endmodule
