// Turns sums into bus words of C, store_elements a cycle. The arithmetic is a plain pipeline: a
// beat enters only when its operands are present and the writer has room for its word.
module gg_epilogue #(
  parameter  gg_pkg::shape_t        Shape   = gg_pkg::DefaultShape,
  parameter  gg_format_pkg::arith_t Arith   = gg_format_pkg::DefaultArith,
  localparam int unsigned           BusBits = 8 * Shape.bus_bytes,
  localparam int unsigned           Width   = Shape.store_elements,
  localparam int unsigned           AccBits = Arith.acc.bits,
  localparam int unsigned           ColBits = gg_pkg::index_bits(Shape.lanes * Shape.inner_m)
) (
  input  logic                          clk_i,
  input  logic                          rst_i,
  input  gg_pkg::extent_t               extent_i,
  input  gg_pkg::matrix_t               c_i,
  input  logic [63:0]                   c_step_n_i,
  input  gg_pkg::epilogue_t             epilogue_i,

  input  logic                          valid_i,
  output logic                          ready_o,
  input  logic [Width-1:0][AccBits-1:0] sums_i,
  input  logic                          ends_row_i,
  input  logic                          ends_tile_i,
  input  logic [ColBits-1:0]            last_col_i,

  output logic                          ar_valid_o,
  input  logic                          ar_ready_i,
  output gg_pkg::burst_t                ar_o,
  input  logic                          r_valid_i,
  input  logic [BusBits-1:0]            r_data_i,
  input  logic                          r_last_i,

  output logic                          word_valid_o,
  output logic [BusBits-1:0]            word_o,
  output logic [Shape.bus_bytes-1:0]    strobes_o,
  input  logic                          word_written_i  // the writer has room for one more
);
  localparam int unsigned OutBits = Arith.out.bits;
  localparam int unsigned PerWord = BusBits / OutBits;
  localparam int unsigned Parts = PerWord / Width;
  localparam int unsigned PartBits = gg_pkg::index_bits(Parts);
  localparam int unsigned ElemBits = gg_pkg::index_bits(PerWord);
  localparam bit ReadsMemory =
      Arith.epilogue.accumulate || Arith.epilogue.bias || Arith.epilogue.requantize;
  localparam int unsigned SideLatency = ReadsMemory ? 3 : 1;
  localparam int unsigned Latency = SideLatency + Arith.epilogue_latency;

  typedef struct packed {
    logic [PartBits-1:0] part;
    logic [ElemBits-1:0] last_element;
  } place_t;

  logic [Width-1:0][AccBits-1:0] sums, bias;
  logic [Width-1:0][OutBits-1:0] old, results;
  logic [Width-1:0][31:0] multiplier;
  logic [Width-1:0][5:0] shift;
  logic [PartBits-1:0] part_q;
  logic has_room, present, take, ends_word;
  place_t entering, leaving;

  assign ready_o = has_room && present;
  assign take = valid_i && ready_o;
  assign ends_word = ends_row_i || part_q == PartBits'(Parts - 1);
  assign entering.part = part_q;
  assign entering.last_element = ElemBits'({(ends_row_i ? 32'(last_col_i) : '1) % PerWord});

  always_ff @(posedge clk_i) begin
    if (rst_i) part_q <= '0;
    else if (take) part_q <= ends_word ? '0 : part_q + 1'b1;
  end

  gg_tokens #(
    .Total(Shape.write_depth)
  ) u_room (
    .clk_i,
    .rst_i,
    .take_i(take && ends_word),
    .give_i(word_written_i),
    .any_o (has_room)
  );

  // ---- Operands from memory ----

  if (ReadsMemory) begin : g_side
    logic [BusBits-1:0] side_word;
    logic [3:0] wanted;
    logic side_valid, side_ready, side_ends_row;
    gg_pkg::side_e side_kind;

    assign wanted[gg_pkg::SideBias]       = epilogue_i.steps.bias;
    assign wanted[gg_pkg::SideMultiplier] = epilogue_i.steps.requantize;
    assign wanted[gg_pkg::SideShift]      = epilogue_i.steps.requantize;
    assign wanted[gg_pkg::SideOld]        = epilogue_i.steps.accumulate;

    gg_side_reader #(
      .Shape(Shape),
      .Arith(Arith)
    ) u_reader (
      .columns_i (epilogue_i.columns),
      .wanted_i  (wanted),
      .valid_o   (side_valid),
      .ready_i   (side_ready),
      .word_o    (side_word),
      .kind_o    (side_kind),
      .ends_row_o(side_ends_row),
      .*
    );

    gg_side_inputs #(
      .Shape(Shape),
      .Arith(Arith)
    ) u_inputs (
      .wanted_i       (wanted),
      .word_valid_i   (side_valid),
      .word_ready_o   (side_ready),
      .word_i         (side_word),
      .kind_i         (side_kind),
      .word_ends_row_i(side_ends_row),
      .present_o      (present),
      .take_i         (take),
      .ends_word_i    (ends_word),
      .old_o          (old),
      .bias_o         (bias),
      .multiplier_o   (multiplier),
      .shift_o        (shift),
      .*
    );
  end else begin : g_no_side
    logic unused_side;
    assign unused_side = ^{extent_i, c_i, c_step_n_i, ends_tile_i, ar_ready_i, r_valid_i, r_data_i,
                           r_last_i};
    assign present = 1'b1;
    assign {ar_valid_o, ar_o} = '0;
    assign old = '0;
    assign bias = '0;
    assign multiplier = '0;
    assign shift = '0;
  end

  // ---- Arithmetic ----

  logic unused_arguments;
  assign unused_arguments = ^epilogue_i;

  gg_delay #(
    .Width ($bits(sums)),
    .Cycles(SideLatency)
  ) u_align (
    .clk_i,
    .data_i(sums_i),
    .data_o(sums)
  );

  for (genvar i = 0; i < Width; i++) begin : g_lane
    gg_epilogue_lane #(
      .Arith(Arith)
    ) u_lane (
      .clk_i,
      .steps_i     (epilogue_i.steps),
      .alpha_i     (epilogue_i.alpha[AccBits-1:0]),
      .beta_i      (epilogue_i.beta[AccBits-1:0]),
      .c_zero_i    (epilogue_i.c_zero),
      .acc_i       (sums[i]),
      .old_i       (old[i]),
      .bias_i      (bias[i]),
      .multiplier_i(multiplier[i]),
      .shift_i     (shift[i]),
      .out_o       (results[i])
    );
  end

  // ---- Packing. A part is rewritten until its beat arrives, so it needs no valid bit. ----

  gg_delay #(
    .Width ($bits(place_t)),
    .Cycles(Latency)
  ) u_place (
    .clk_i,
    .data_i(entering),
    .data_o(leaving)
  );

  gg_pulse_delay #(
    .Cycles(Latency + 1)
  ) u_complete (
    .clk_i,
    .rst_i,
    .pulse_i(take && ends_word),
    .pulse_o(word_valid_o)
  );

  for (genvar p = 0; p < Parts; p++) begin : g_part
    always_ff @(posedge clk_i) begin
      if (leaving.part == p) word_o[p*$bits(results)+:$bits(results)] <= results;
    end
  end

  localparam int unsigned OutBytes = OutBits / 8;
  localparam logic [Shape.bus_bytes-1:0] PastFirst = '1 << OutBytes;

  always_ff @(posedge clk_i) strobes_o <= ~(PastFirst << (OutBytes * leaving.last_element));
endmodule
