// The accelerator behind its control registers.
//
//   A port  - feeder ---------------+
//                                   +- sequencer - PE 0 - ... - drain - epilogue - writer - C port
//   B ports - feeder - row buffer --+
//
// The read ports are A's, then each of B's, then C's. RREADY and BREADY are always high.
module gg_core #(
  parameter  gg_pkg::shape_t        Shape   = gg_pkg::DefaultShape,
  parameter  gg_format_pkg::arith_t Arith   = gg_format_pkg::DefaultArith,
  parameter  gg_pkg::sides_t        Sides   = '0,
  parameter  int unsigned           Hazard  = 3 + Arith.reduce_latency,
  localparam int unsigned           BusBits = 8 * Shape.bus_bytes,
  localparam int unsigned           Ports   = Shape.b_ports + 2
) (
  input  logic                       clk_i,
  input  logic                       rst_i,
  input  logic                       start_i,
  input  logic                       restart_i,
  output logic                       done_o,
  input  gg_pkg::args_t              args_i,
  output gg_pkg::status_t            status_o,
  output gg_pkg::counters_t          counters_o,

  output logic [Ports-1:0]           ar_valid_o,
  input  logic [Ports-1:0]           ar_ready_i,
  output gg_pkg::burst_t [Ports-1:0] ar_o,
  input  logic [Ports-1:0]           r_valid_i,
  input  logic [Ports*BusBits-1:0]   r_data_i,
  input  logic [Ports-1:0]           r_last_i,
  input  logic                       read_error_i,

  output logic                       aw_valid_o,
  input  logic                       aw_ready_i,
  output gg_pkg::burst_t             aw_o,
  output logic                       w_valid_o,
  input  logic                       w_ready_i,
  output logic [BusBits-1:0]         w_data_o,
  output logic [Shape.bus_bytes-1:0] w_strobes_o,
  output logic                       w_last_o,
  input  logic                       b_valid_i,
  input  logic                       write_error_i
);
  import gg_pkg::index_bits;

  localparam gg_pkg::operand_t A = gg_pkg::a_operand(Shape, Arith);
  localparam gg_pkg::operand_t B = gg_pkg::b_operand(Shape, Arith);
  localparam int unsigned APort = 0, BPort = 1, CPort = Ports - 1;
  localparam int unsigned KWidth = Arith.k_width;
  localparam int unsigned QueueBits = index_bits(Shape.drain_rows * Shape.drain_words);

  // ---- The call ----

  gg_pkg::args_t job;
  gg_pkg::activity_e activity;
  logic [63:0] c_step_n;
  logic [31:0] last_k, unused_k;
  logic begins, no_terms, compute_rst, store_rst, stored;

  assign unused_k = job.k;

  gg_job #(
    .Shape(Shape),
    .Arith(Arith),
    .Sides(Sides)
  ) u_job (
    .clk_i,
    .rst_i,
    .start_i,
    .restart_i,
    .done_o,
    .args_i,
    .status_o,
    .begins_o     (begins),
    .job_o        (job),
    .last_k_o     (last_k),
    .no_terms_o   (no_terms),
    .c_step_n_o   (c_step_n),
    .compute_rst_o(compute_rst),
    .store_rst_o  (store_rst),
    .stored_i     (stored),
    .read_error_i,
    .write_error_i
  );

  gg_counters u_counters (
    .clk_i,
    .rst_i,
    .begins_i  (begins),
    .busy_i    (start_i),
    .activity_i(activity),
    .counters_o
  );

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
    .rst_i       (compute_rst),
    .extent_i    (job.extent),
    .bases_i     (job.a.base),
    .pitch_i     (job.a.pitch),
    .stride_i    (job.a.stride),
    .last_k_i    (last_k),
    .transposed_i(job.a_transposed),
    .ar_valid_o  (ar_valid_o[APort]),
    .ar_ready_i  (ar_ready_i[APort]),
    .ar_o        (ar_o[APort]),
    .r_valid_i   (r_valid_i[APort]),
    .r_data_i    (r_data_i[APort*BusBits+:BusBits]),
    .r_last_i    (r_last_i[APort]),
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
    .rst_i       (compute_rst),
    .extent_i    (job.extent),
    .bases_i     ((64 * Shape.b_ports)'({job.b_shares, job.b.base})),
    .pitch_i     (job.b.pitch),
    .stride_i    (job.b.stride),
    .last_k_i    (last_k),
    .transposed_i(job.b_transposed),
    .ar_valid_o  (ar_valid_o[BPort+:Shape.b_ports]),
    .ar_ready_i  (ar_ready_i[BPort+:Shape.b_ports]),
    .ar_o        (ar_o[BPort+:Shape.b_ports]),
    .r_valid_i   (r_valid_i[BPort+:Shape.b_ports]),
    .r_data_i    (r_data_i[BPort*BusBits+:B.word_bits]),
    .r_last_i    (r_last_i[BPort+:Shape.b_ports]),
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
    .rst_i           (compute_rst),
    .last_k_i        (last_k),
    .m_i             (job.extent.m),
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
    .Shape (Shape),
    .KWidth(KWidth),
    .Hazard(Hazard)
  ) u_sequencer (
    .clk_i,
    .rst_i           (compute_rst),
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
    .activity_o      (activity)
  );

  gg_array #(
    .Shape(Shape),
    .Arith(Arith)
  ) u_array (
    .clk_i,
    .rst_i         (store_rst),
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

  logic [Shape.store_elements*Arith.acc.bits-1:0] sums;
  logic [index_bits(Shape.lanes*Shape.inner_m)-1:0] sums_last_col;
  logic [BusBits-1:0] c_word;
  logic [Shape.bus_bytes-1:0] c_strobes;
  logic sums_valid, sums_ready, sums_end_row, sums_end_tile, c_valid, c_written;

  gg_drain #(
    .Shape(Shape),
    .Arith(Arith)
  ) u_drain (
    .clk_i,
    .rst_i         (store_rst),
    .extent_i      (job.extent),
    .no_terms_i    (no_terms),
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
    .rst_i         (store_rst),
    .extent_i      (job.extent),
    .c_i           (job.c),
    .c_step_n_i    (c_step_n),
    .epilogue_i    (job.epilogue),
    .valid_i       (sums_valid),
    .ready_o       (sums_ready),
    .sums_i        (sums),
    .ends_row_i    (sums_end_row),
    .ends_tile_i   (sums_end_tile),
    .last_col_i    (sums_last_col),
    .ar_valid_o    (ar_valid_o[CPort]),
    .ar_ready_i    (ar_ready_i[CPort]),
    .ar_o          (ar_o[CPort]),
    .r_valid_i     (r_valid_i[CPort]),
    .r_data_i      (r_data_i[CPort*BusBits+:BusBits]),
    .r_last_i      (r_last_i[CPort]),
    .word_valid_o  (c_valid),
    .word_o        (c_word),
    .strobes_o     (c_strobes),
    .word_written_i(c_written)
  );

  gg_writer #(
    .Shape  (Shape),
    .PerWord(BusBits / Arith.out.bits)
  ) u_writer (
    .clk_i,
    .rst_i         (store_rst),
    .extent_i      (job.extent),
    .c_i           (job.c),
    .c_step_n_i    (c_step_n),
    .word_valid_i  (c_valid),
    .word_i        (c_word),
    .strobes_i     (c_strobes),
    .word_written_o(c_written),
    .aw_valid_o,
    .aw_ready_i,
    .aw_o,
    .w_valid_o,
    .w_ready_i,
    .w_data_o,
    .w_strobes_o,
    .w_last_o,
    .b_valid_i,
    .done_o        (stored)
  );
endmodule
