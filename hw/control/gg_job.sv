// Runs one call. It copies the arguments at the start, so that the host may write the next ones at
// once, and refuses a call that it cannot serve before memory is touched. Between calls it holds
// the rest of the kernel in reset, so every call begins in the same state.
module gg_job #(
  parameter gg_pkg::shape_t        Shape = gg_pkg::DefaultShape,
  parameter gg_format_pkg::arith_t Arith = gg_format_pkg::DefaultArith,
  parameter gg_pkg::sides_t        Sides = '0
) (
  input  logic            clk_i,
  input  logic            rst_i,
  input  logic            start_i,        // high until done_o
  input  logic            restart_i,      // the host wrote start again meanwhile
  output logic            done_o,
  input  gg_pkg::args_t   args_i,
  output gg_pkg::status_t status_o,
  output logic            begins_o,       // the first cycle of a call

  output gg_pkg::args_t   job_o,          // in bus words, with only the steps that apply
  output logic [31:0]     last_k_o,
  output logic            no_terms_o,
  output logic [63:0]     c_step_n_o,     // words from a tile of C to the one below
  output logic            compute_rst_o,  // for what makes sums: stays high if K is 0
  output logic            store_rst_o,    // for what stores them
  output logic            window_rst_o,   // falls in place of compute_rst_o for the window engine
  input  logic            window_checked_i,
  input  logic            window_is_bad_i,
  input  logic            stored_i,
  input  logic            read_error_i,
  input  logic            write_error_i
);
  localparam int unsigned Bytes = Shape.bus_bytes;
  localparam int unsigned TileN = Shape.pes * Shape.inner_n;
  localparam int SideCount = gg_pkg::side_count(Sides);

  typedef enum logic [2:0] {
    Idle,
    Derive,
    Check,
    Decide,
    Run,
    Done
  } state_e;

  function automatic gg_pkg::matrix_t in_words(gg_pkg::matrix_t matrix, int unsigned bits);
    return '{
        base: matrix.base / 64'(Bytes),
        pitch: matrix.pitch / (8 * Bytes / bits),
        stride: matrix.stride / (8 * Bytes / bits)
    };
  endfunction

  function automatic logic off_word(logic [63:0] address);
    return address % 64'(Bytes) != 0;
  endfunction

  function automatic logic misaligned(gg_pkg::matrix_t matrix, int unsigned bits, logic batched);
    return off_word(matrix.base) || matrix.pitch % (8 * Bytes / bits) != 0 ||
        (batched && matrix.stride % (8 * Bytes / bits) != 0);
  endfunction

  state_e state_q;
  gg_pkg::args_t args_q;
  gg_format_pkg::steps_t steps_q;
  logic [Arith.acc.bits-1:0] beta_magnitude;
  logic [63:0] c_step_n;
  logic batched_q, empty_q, runs, side_misaligned, share_misaligned;
  logic image_misaligned, is_well_formed, is_bad_image, is_bad_for_all, for_window_q, decides;

  assign begins_o       = state_q == Idle && start_i;
  assign done_o         = state_q == Done;
  assign beta_magnitude = args_q.epilogue.beta[Arith.acc.bits-1:0] << (Arith.acc.exp_bits != 0);
  assign runs           = !empty_q && is_well_formed && !is_bad_image;
  assign is_well_formed = !status_o.misaligned && !status_o.bad_layout;
  assign is_bad_image   = is_bad_for_all || (for_window_q && window_is_bad_i);
  assign decides        = state_q == Decide && (!for_window_q || window_checked_i);

  if (Shape.convolution || Shape.window_lanes != 0) begin : g_images
    assign image_misaligned =
        args_q.image.operation != '0 && args_q.image.pitch % (8 * Bytes / Arith.a.bits) != 0;

    gg_image_check u_check (
      .clk_i,
      .image_i       (args_q.image),
      .a_transposed_i(args_q.a_transposed),
      .is_bad_o      (is_bad_for_all)
    );
  end else begin : g_no_images
    assign {image_misaligned, is_bad_for_all} = '0;
  end

  always_comb begin
    job_o                = args_q;
    job_o.a              = in_words(args_q.a, Arith.a.bits);
    job_o.image.pitch    = args_q.image.pitch / (8 * Bytes / Arith.a.bits);
    job_o.b              = in_words(args_q.b, Arith.b.bits);
    job_o.c              = in_words(args_q.c, Arith.out.bits);
    job_o.epilogue.steps = steps_q;

    job_o.epilogue.lookup   = args_q.epilogue.lookup / 64'(Bytes);
    job_o.epilogue.residual = in_words(args_q.epilogue.residual, 8);
    side_misaligned = (steps_q.lookup && off_word(args_q.epilogue.lookup)) ||
        (steps_q.residual && misaligned(args_q.epilogue.residual, 8, batched_q));
    for (int i = 0; i < SideCount; i++) begin
      job_o.epilogue.sides[i] = args_q.epilogue.sides[i] / 64'(Bytes);
      side_misaligned |= (steps_q & Sides[i].step) != '0 && off_word(args_q.epilogue.sides[i]);
    end
    if (Arith.a.exp_bits != 0) job_o.image.pad_value = '0;
    share_misaligned = 1'b0;
    for (int p = 1; p < Shape.b_ports; p++) begin
      job_o.b_shares[p] = args_q.b_shares[p] / 64'(Bytes);
      share_misaligned |= off_word(args_q.b_shares[p]);
    end
  end

  gg_times #(.Factor(TileN)) u_c_step (.clk_i, .value_i(job_o.c.pitch), .product_o(c_step_n));

  always_ff @(posedge clk_i) begin
    if (state_q == Idle) args_q <= args_i;

    steps_q <= args_q.epilogue.steps & Arith.epilogue;
    if (beta_magnitude == 0) steps_q.accumulate <= 1'b0;
    batched_q  <= args_q.extent.batch[31:1] != 0;
    empty_q    <= args_q.extent.n == 0 || args_q.extent.m == 0 || args_q.extent.batch == 0;
    no_terms_o <= args_q.k == 0;
    last_k_o   <= args_q.k - 1;
    c_step_n_o <= c_step_n;

    for_window_q <= Shape.window_lanes != 0 && (args_q.image.operation.depthwise ||
        args_q.image.operation.sum_pool || args_q.image.operation.max_pool);
  end

  always_ff @(posedge clk_i) begin
    if (rst_i || begins_o) begin
      status_o <= '0;
    end else begin
      if (state_q == Check) begin
        status_o.bad_layout <= !Shape.layouts[{args_q.b_transposed, args_q.a_transposed}];
        status_o.misaligned <=
            misaligned(args_q.a, Arith.a.bits, batched_q) ||
            misaligned(args_q.b, Arith.b.bits, batched_q) ||
            misaligned(args_q.c, Arith.out.bits, batched_q) ||
            side_misaligned || share_misaligned || image_misaligned;
      end
      if (decides) status_o.bad_image <= is_well_formed && is_bad_image;
      if (read_error_i) status_o.read_error <= 1'b1;
      if (write_error_i) status_o.write_error <= 1'b1;
      if (restart_i) status_o.start_ignored <= 1'b1;
    end

    if (rst_i || state_q == Done) begin
      state_q       <= Idle;
      compute_rst_o <= 1'b1;
      store_rst_o   <= 1'b1;
      window_rst_o  <= 1'b1;
    end else begin
      unique case (state_q)
        Idle:    if (start_i) state_q <= Derive;
        Derive:  state_q <= Check;
        Check:   state_q <= Decide;
        Decide:
        if (decides) begin
          state_q       <= runs ? Run : Done;
          compute_rst_o <= !runs || no_terms_o || for_window_q;
          store_rst_o   <= !runs;
          window_rst_o  <= !runs || !for_window_q;
        end
        default: if (stored_i) state_q <= Done;
      endcase
    end
  end
endmodule
