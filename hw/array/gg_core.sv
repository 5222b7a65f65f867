// The compute core: words of A and B in, words of C out. It knows no address and no register; a
// shell, such as gg_memory_shell, brings the words and takes them away.
//
//   A - feeder ---------------+                          tiles    side words
//                             |                            |          |
//   B - feeder - row buffer - sequencer - PE 0 - ... - drain - epilogue - C
//
// Every stream goes tile by tile, in the same order, and may stall at any time. The core learns
// the rows of a tile from the streams, so a shell need not know N in advance.
module gg_core #(
  parameter  gg_pkg::shape_t        Shape   = gg_pkg::DefaultShape,
  parameter  gg_format_pkg::arith_t Arith   = gg_format_pkg::DefaultArith,
  parameter  gg_pkg::sides_t        Sides   = '0,
  parameter  int unsigned           Hazard  = 3 + Arith.reduce_latency,
  parameter  gg_pkg::operand_t      A       = gg_pkg::a_operand(Shape, Arith),
  parameter  gg_pkg::operand_t      B       = gg_pkg::b_operand(Shape, Arith),
  parameter  bit                    FullRows = 1'b0,  // no tile is narrower than inner_m words
  localparam int unsigned           BusBits = 8 * Shape.bus_bytes,
  localparam int unsigned           SumBits = Shape.store_elements * Arith.acc.bits,
  localparam int unsigned           RowBits = gg_pkg::index_bits(A.tile),
  localparam int unsigned           ColBits = gg_pkg::index_bits(B.tile)
) (
  input  logic                       clk_i,
  input  logic                       compute_rst_i,  // for what makes sums
  input  logic                       store_rst_i,    // for what stores them
  output gg_pkg::activity_e          activity_o,

  // Constant from two cycles before the resets fall.
  input  logic [31:0]                m_i,
  input  logic [31:0]                last_k_i,
  input  logic                       no_terms_i,     // K is 0; compute_rst_i then stays high
  input  logic                       a_transposed_i,
  input  logic                       b_transposed_i,
  input  gg_stage_pkg::settings_t    settings_i,

  input  logic                       a_valid_i,
  output logic                       a_ready_o,
  input  logic [A.word_bits-1:0]     a_word_i,
  input  gg_pkg::marks_t             a_marks_i,

  input  logic                       b_valid_i,
  output logic                       b_ready_o,
  input  logic [B.word_bits-1:0]     b_word_i,
  input  gg_pkg::marks_t             b_marks_i,

  // The size of each tile, which the drain waits for.
  input  logic                       tile_valid_i,
  output logic                       tile_ready_o,
  input  logic [RowBits-1:0]         tile_last_row_i,
  input  logic [ColBits-1:0]         tile_last_col_i,

  // Sums from elsewhere, such as the window engine. With use_other_i they replace the drain's.
  input  logic                       use_other_i,
  input  logic                       other_valid_i,
  output logic                       other_ready_o,
  input  logic [SumBits-1:0]         other_sums_i,
  input  logic [1:0]                 other_ends_i,   // {of a tile, of a row}
  input  logic [ColBits-1:0]         other_last_i,   // the last column

  // A tile's part of each side array, and then of the old C, for the steps that are switched on.
  input  logic                       side_valid_i,
  output logic                       side_ready_o,
  input  logic [BusBits-1:0]         side_word_i,
  input  gg_pkg::side_marks_t        side_marks_i,

  // A tile's rows, each from a new word. They leave a queue of write_depth words.
  output logic                       c_valid_o,
  input  logic                       c_ready_i,
  output logic [BusBits-1:0]         c_word_o,
  output logic [Shape.bus_bytes-1:0] c_strobes_o,
  output logic                       c_queued_o      // a word enters that queue
);
  import gg_pkg::index_bits;

  localparam int unsigned KWidth = Arith.k_width;
  localparam int unsigned QueueBits = index_bits(Shape.drain_rows * Shape.drain_words);

  // ---- Operands ----

  logic [Shape.a_width*gg_pkg::group_bits(A)-1:0] a_beat;
  logic [Shape.b_width*gg_pkg::group_bits(B)-1:0] b_beat;
  logic [Shape.lanes*gg_pkg::group_bits(B)-1:0] b_word;
  logic [index_bits(Shape.inner_m)-1:0] step_last_word, step_word;
  logic [KWidth-1:0] step_live;
  logic a_valid, a_ready, a_ends_step, a_ends_job;
  logic b_valid, b_ready, b_ends_step, unused_b_ends_job;
  logic step_valid, step_ready, step_first, step_last;

  gg_feeder #(
    .Shape  (Shape),
    .IsB    (1'b0),
    .Operand(A)
  ) u_a_feeder (
    .clk_i,
    .rst_i       (compute_rst_i),
    .last_k_i,
    .transposed_i(a_transposed_i),
    .in_valid_i  (a_valid_i),
    .in_ready_o  (a_ready_o),
    .in_word_i   (a_word_i),
    .in_marks_i  (a_marks_i),
    .valid_o     (a_valid),
    .ready_i     (a_ready),
    .data_o      (a_beat),
    .ends_step_o (a_ends_step),
    .ends_job_o  (a_ends_job)
  );

  gg_feeder #(
    .Shape  (Shape),
    .IsB    (1'b1),
    .Operand(B)
  ) u_b_feeder (
    .clk_i,
    .rst_i       (compute_rst_i),
    .last_k_i,
    .transposed_i(b_transposed_i),
    .in_valid_i  (b_valid_i),
    .in_ready_o  (b_ready_o),
    .in_word_i   (b_word_i),
    .in_marks_i  (b_marks_i),
    .valid_o     (b_valid),
    .ready_i     (b_ready),
    .data_o      (b_beat),
    .ends_step_o (b_ends_step),
    .ends_job_o  (unused_b_ends_job)
  );

  gg_row_buffer #(
    .Shape    (Shape),
    .GroupBits(gg_pkg::group_bits(B)),
    .KWidth   (KWidth)
  ) u_row_buffer (
    .clk_i,
    .rst_i           (compute_rst_i),
    .last_k_i,
    .m_i,
    .in_valid_i      (b_valid),
    .in_ready_o      (b_ready),
    .in_data_i       (b_beat),
    .in_ends_step_i  (b_ends_step),
    .step_valid_o    (step_valid),
    .step_ready_i    (step_ready),
    .step_last_word_o(step_last_word),
    .step_first_o    (step_first),
    .step_last_o     (step_last),
    .step_live_o     (step_live),
    .word_i          (step_word),
    .data_o          (b_word)
  );

  // ---- The array ----

  logic [index_bits(Shape.pes/Shape.a_width)-1:0] a_group;
  logic [index_bits(Shape.inner_n*Shape.inner_m)-1:0] sum_addr;
  logic [index_bits(Shape.pes)-1:0] slot_pe;
  logic [Shape.drain_elements/Shape.lanes-1:0] enqueue;
  logic [Shape.drain_elements*Arith.acc.bits-1:0] drain_word;
  logic [QueueBits-1:0] queue_addr, slot_addr;
  logic [KWidth-1:0] live;
  logic send_a, new_row, first, keep, row_queued, row_readable, row_drained;
  logic slot_valid, drain_valid;

  gg_sequencer #(
    .Shape   (Shape),
    .KWidth  (KWidth),
    .Hazard  (Hazard),
    .FullRows(FullRows)
  ) u_sequencer (
    .clk_i,
    .rst_i           (compute_rst_i),
    .a_valid_i       (a_valid),
    .a_ready_o       (a_ready),
    .a_ends_step_i   (a_ends_step),
    .a_ends_job_i    (a_ends_job),
    .step_valid_i    (step_valid),
    .step_ready_o    (step_ready),
    .step_last_word_i(step_last_word),
    .step_first_i    (step_first),
    .step_last_i     (step_last),
    .step_live_i     (step_live),
    .word_o          (step_word),
    .row_drained_i   (row_drained),
    .row_queued_o    (row_queued),
    .send_a_o        (send_a),
    .a_group_o       (a_group),
    .new_row_o       (new_row),
    .first_o         (first),
    .live_o          (live),
    .sum_addr_o      (sum_addr),
    .keep_o          (keep),
    .enqueue_o       (enqueue),
    .queue_addr_o    (queue_addr),
    .activity_o
  );

  gg_array #(
    .Shape(Shape),
    .Arith(Arith)
  ) u_array (
    .clk_i,
    .rst_i         (store_rst_i),
    .send_a_i      (send_a),
    .a_group_i     (a_group),
    .new_row_i     (new_row),
    .first_i       (first),
    .live_i        (live),
    .sum_addr_i    (sum_addr),
    .keep_i        (keep),
    .enqueue_i     (enqueue),
    .queue_addr_i  (queue_addr),
    .row_queued_i  (row_queued),
    .a_i           (a_beat),
    .b_i           (b_word),
    .row_readable_o(row_readable),
    .slot_valid_i  (slot_valid),
    .slot_pe_i     (slot_pe),
    .slot_addr_i   (slot_addr),
    .drain_valid_o (drain_valid),
    .drain_o       (drain_word)
  );

  // ---- Results ----

  logic [SumBits-1:0] sums;
  logic [ColBits-1:0] sums_last_col;
  logic sums_valid, sums_ready, sums_end_row, sums_end_tile;

  assign other_ready_o = sums_ready;

  gg_drain #(
    .Shape(Shape),
    .Arith(Arith)
  ) u_drain (
    .clk_i,
    .rst_i         (store_rst_i),
    .no_terms_i,
    .tile_valid_i,
    .tile_ready_o,
    .tile_last_row_i,
    .tile_last_col_i,
    .row_readable_i(row_readable),
    .row_drained_o (row_drained),
    .slot_valid_o  (slot_valid),
    .slot_pe_o     (slot_pe),
    .slot_addr_o   (slot_addr),
    .drain_valid_i (drain_valid),
    .drain_i       (drain_word),
    .valid_o       (sums_valid),
    .ready_i       (sums_ready),
    .sums_o        (sums),
    .ends_row_o    (sums_end_row),
    .ends_tile_o   (sums_end_tile),
    .last_col_o    (sums_last_col)
  );

  gg_epilogue #(
    .Shape(Shape),
    .Arith(Arith),
    .Sides(Sides)
  ) u_epilogue (
    .clk_i,
    .rst_i      (store_rst_i),
    .settings_i,
    .valid_i    (use_other_i ? other_valid_i : sums_valid),
    .ready_o    (sums_ready),
    .sums_i     (use_other_i ? other_sums_i : sums),
    .ends_row_i (use_other_i ? other_ends_i[0] : sums_end_row),
    .ends_tile_i(use_other_i ? other_ends_i[1] : sums_end_tile),
    .last_col_i (use_other_i ? other_last_i : sums_last_col),
    .side_valid_i,
    .side_ready_o,
    .side_word_i,
    .side_marks_i,
    .c_valid_o,
    .c_ready_i,
    .c_word_o,
    .c_strobes_o,
    .c_queued_o
  );
endmodule
