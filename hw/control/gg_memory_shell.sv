// The kernel behind its control registers: it runs a call by serving gg_core from memory.
//
//   A port  - reader ------+
//   B ports - reader ------+- core - writer - C port
//   C port  - side reader -+
//
// A call for the window engine takes A's port and B's first, and its sums join the core's epilogue.
// The read ports are A's, then each of B's, then C's. RREADY and BREADY are always high.
module gg_memory_shell #(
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
  localparam gg_pkg::operand_t A = gg_pkg::a_operand(Shape, Arith);
  localparam gg_pkg::operand_t B = gg_pkg::b_operand(Shape, Arith);
  localparam int unsigned APort = 0, BPort = 1, CPort = Ports - 1;

  // ---- The call ----

  gg_pkg::args_t job;
  gg_pkg::activity_e activity, core_activity;
  logic [63:0] c_step_n;
  logic [31:0] last_k;
  logic begins, no_terms, compute_rst, store_rst, stored, unused;
  logic window_rst, window_checked, window_is_bad, window_is_reading;

  // Which arguments are read depends on the design.
  assign unused = ^job;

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
    .begins_o        (begins),
    .job_o           (job),
    .last_k_o        (last_k),
    .no_terms_o      (no_terms),
    .c_step_n_o      (c_step_n),
    .compute_rst_o   (compute_rst),
    .store_rst_o     (store_rst),
    .window_rst_o    (window_rst),
    .window_checked_i(window_checked),
    .window_is_bad_i (window_is_bad),
    .stored_i        (stored && !window_is_reading),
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

  // ---- What the core takes ----

  logic [A.word_bits-1:0] a_word;
  logic [B.word_bits-1:0] b_word;
  logic [BusBits-1:0] side_word;
  logic [gg_pkg::index_bits(A.tile)-1:0] tile_last_row;
  logic [gg_pkg::index_bits(B.tile)-1:0] tile_last_col;
  logic [2:0] unused_tile_ends;
  gg_pkg::marks_t a_marks, b_marks;
  gg_pkg::side_marks_t side_marks;
  gg_stage_pkg::settings_t settings;
  gg_pkg::burst_t [CPort-1:0] operand_ar;
  logic [CPort-1:0] operand_ar_valid;
  logic a_valid, a_ready, b_valid, b_ready, tile_valid, tile_ready, side_valid, side_ready;

  assign settings = '{
      steps: job.epilogue.steps,
      alpha: job.epilogue.alpha,
      beta: job.epilogue.beta,
      c_zero: job.epilogue.c_zero,
      term_zero: job.epilogue.term_zero[7:0],
      term_scale: job.epilogue.term_scale[23:0],
      residual_zero: job.epilogue.residual_zero[7:0],
      residual_scale: job.epilogue.residual_scale[23:0],
      sum_zero: job.epilogue.sum_zero[7:0]
  };

  gg_operand_reader #(
    .Shape  (Shape),
    .IsB    (1'b0),
    .Operand(A)
  ) u_a_reader (
    .clk_i,
    .rst_i       (compute_rst),
    .extent_i    (job.extent),
    .image_i     (job.image),
    .bases_i     (job.a.base),
    .pitch_i     (job.a.pitch),
    .stride_i    (job.a.stride),
    .last_k_i    (last_k),
    .transposed_i(job.a_transposed),
    .ar_valid_o  (operand_ar_valid[APort]),
    .ar_ready_i  (ar_ready_i[APort]),
    .ar_o        (operand_ar[APort]),
    .r_valid_i   (r_valid_i[APort]),
    .r_data_i    (r_data_i[APort*BusBits+:BusBits]),
    .r_last_i    (r_last_i[APort]),
    .valid_o     (a_valid),
    .ready_i     (a_ready),
    .word_o      (a_word),
    .marks_o     (a_marks)
  );

  gg_operand_reader #(
    .Shape  (Shape),
    .IsB    (1'b1),
    .Operand(B)
  ) u_b_reader (
    .clk_i,
    .rst_i       (compute_rst),
    .extent_i    (job.extent),
    .image_i     ('0),
    .bases_i     ((64 * Shape.b_ports)'({job.b_shares, job.b.base})),
    .pitch_i     (job.b.pitch),
    .stride_i    (job.b.stride),
    .last_k_i    (last_k),
    .transposed_i(job.b_transposed),
    .ar_valid_o  (operand_ar_valid[BPort+:Shape.b_ports]),
    .ar_ready_i  (ar_ready_i[BPort+:Shape.b_ports]),
    .ar_o        (operand_ar[BPort+:Shape.b_ports]),
    .r_valid_i   (r_valid_i[BPort+:Shape.b_ports]),
    .r_data_i    (r_data_i[BPort*BusBits+:B.word_bits]),
    .r_last_i    (r_last_i[BPort+:Shape.b_ports]),
    .valid_o     (b_valid),
    .ready_i     (b_ready),
    .word_o      (b_word),
    .marks_o     (b_marks)
  );

  gg_tile_walker #(
    .TileN(A.tile),
    .TileM(B.tile)
  ) u_tiles (
    .clk_i,
    .rst_i      (store_rst),
    .extent_i   (job.extent),
    .valid_o    (tile_valid),
    .ready_i    (tile_ready),
    .last_row_o (tile_last_row),
    .last_col_o (tile_last_col),
    .ends_m_o   (unused_tile_ends[0]),
    .ends_item_o(unused_tile_ends[1]),
    .ends_job_o (unused_tile_ends[2])
  );

  if (gg_pkg::side_kinds(Sides, Arith.epilogue) != 0) begin : g_side
    gg_side_reader #(
      .Shape(Shape),
      .Arith(Arith),
      .Sides(Sides),
      .Kinds(gg_pkg::side_kinds(Sides, Arith.epilogue))
    ) u_side_reader (
      .clk_i,
      .rst_i      (store_rst),
      .extent_i   (job.extent),
      .c_i        (job.c),
      .c_step_n_i (c_step_n),
      .residual_i (job.epilogue.residual),
      .table_i    (job.epilogue.lookup),
      .addresses_i(job.epilogue.sides),
      .per_item_i (job.epilogue.columns_per_item),
      .steps_i    (job.epilogue.steps),
      .ar_valid_o (ar_valid_o[CPort]),
      .ar_ready_i (ar_ready_i[CPort]),
      .ar_o       (ar_o[CPort]),
      .r_valid_i  (r_valid_i[CPort]),
      .r_data_i   (r_data_i[CPort*BusBits+:BusBits]),
      .r_last_i   (r_last_i[CPort]),
      .valid_o    (side_valid),
      .ready_i    (side_ready),
      .word_o     (side_word),
      .marks_o    (side_marks)
    );
  end else begin : g_no_side
    logic unused_side;
    assign unused_side = ^{side_ready, ar_ready_i[CPort], r_valid_i[CPort], r_last_i[CPort],
                           r_data_i[CPort*BusBits+:BusBits]};
    assign {ar_valid_o[CPort], ar_o[CPort], side_valid, side_word, side_marks} = '0;
  end

  // ---- The window engine ----

  logic [Shape.store_elements*Arith.acc.bits-1:0] window_sums;
  logic [$bits(tile_last_col)-1:0] window_last_col;
  logic in_window, window_valid, window_ready, window_ends_row, window_ends_tile;

  if (Shape.window_lanes != 0) begin : g_window
    gg_pkg::activity_e window_activity;
    gg_pkg::burst_t window_ar;
    logic [BPort:APort] window_ar_valid;
    logic read_all;

    gg_window_engine #(
      .Shape(Shape),
      .Arith(Arith)
    ) u_engine (
      .clk_i,
      .begins_i   (begins),
      .job_i      (job),
      .checked_o  (window_checked),
      .is_bad_o   (window_is_bad),
      .rst_i      (window_rst),
      .read_all_o (read_all),
      .activity_o (window_activity),
      .ar_valid_o (window_ar_valid),
      .ar_ready_i (ar_ready_i[BPort:APort]),
      .ar_o       (window_ar),
      .r_valid_i  (r_valid_i[BPort:APort]),
      .r_data_i   (r_data_i[APort*BusBits+:2*BusBits]),
      .valid_o    (window_valid),
      .ready_i    (window_ready),
      .sums_o     (window_sums),
      .ends_row_o (window_ends_row),
      .ends_tile_o(window_ends_tile),
      .last_col_o (window_last_col)
    );

    assign in_window             = !window_rst;
    assign window_is_reading     = in_window && !read_all;  // rows below the last window, if any
    assign activity              = in_window ? window_activity : core_activity;
    assign ar_valid_o[CPort-1:0] = operand_ar_valid | CPort'(window_ar_valid);
    for (genvar p = 0; p < CPort; p++) begin : g_port
      assign ar_o[p] = in_window && p <= BPort ? window_ar : operand_ar[p];
    end
  end else begin : g_no_window
    logic unused_window;
    assign unused_window = ^{window_rst, window_ready};
    assign {in_window, window_checked, window_is_bad, window_is_reading} = '0;
    assign {window_valid, window_sums, window_ends_row, window_ends_tile, window_last_col} = '0;
    assign activity = core_activity;
    assign {ar_valid_o[CPort-1:0], ar_o[CPort-1:0]} = {operand_ar_valid, operand_ar};
  end

  // ---- The core, and what it gives ----

  logic [BusBits-1:0] c_word;
  logic [Shape.bus_bytes-1:0] c_strobes;
  logic c_valid, c_ready, c_queued;

  gg_core #(
    .Shape (Shape),
    .Arith (Arith),
    .Sides (Sides),
    .Hazard(Hazard)
  ) u_core (
    .clk_i,
    .compute_rst_i  (compute_rst),
    .store_rst_i    (store_rst),
    .activity_o     (core_activity),
    .m_i            (job.extent.m),
    .last_k_i       (last_k),
    .no_terms_i     (no_terms),
    .a_transposed_i (job.a_transposed),
    .b_transposed_i (job.b_transposed),
    .settings_i     (settings),
    .a_valid_i      (a_valid),
    .a_ready_o      (a_ready),
    .a_word_i       (a_word),
    .a_marks_i      (a_marks),
    .b_valid_i      (b_valid),
    .b_ready_o      (b_ready),
    .b_word_i       (b_word),
    .b_marks_i      (b_marks),
    .tile_valid_i   (tile_valid),
    .tile_ready_o   (tile_ready),
    .tile_last_row_i(tile_last_row),
    .tile_last_col_i(tile_last_col),
    .use_other_i    (in_window),
    .other_valid_i  (window_valid),
    .other_ready_o  (window_ready),
    .other_sums_i   (window_sums),
    .other_ends_i   ({window_ends_tile, window_ends_row}),
    .other_last_i   (window_last_col),
    .side_valid_i   (side_valid),
    .side_ready_o   (side_ready),
    .side_word_i    (side_word),
    .side_marks_i   (side_marks),
    .c_valid_o      (c_valid),
    .c_ready_i      (c_ready),
    .c_word_o       (c_word),
    .c_strobes_o    (c_strobes),
    .c_queued_o     (c_queued)
  );

  gg_writer #(
    .Shape  (Shape),
    .PerWord(BusBits / Arith.out.bits)
  ) u_writer (
    .clk_i,
    .rst_i        (store_rst),
    .extent_i     (job.extent),
    .c_i          (job.c),
    .c_step_n_i   (c_step_n),
    .word_queued_i(c_queued),
    .word_valid_i (c_valid),
    .word_ready_o (c_ready),
    .word_i       (c_word),
    .strobes_i    (c_strobes),
    .aw_valid_o,
    .aw_ready_i,
    .aw_o,
    .w_valid_o,
    .w_ready_i,
    .w_data_o,
    .w_strobes_o,
    .w_last_o,
    .b_valid_i,
    .done_o       (stored)
  );
endmodule
