// Turns sums into bus words of C, store_elements a cycle. The arithmetic is a plain pipeline: a
// beat enters only when its operands are present and the writer has room for its word.
module gg_epilogue #(
  parameter  gg_pkg::shape_t        Shape   = gg_pkg::DefaultShape,
  parameter  gg_format_pkg::arith_t Arith   = gg_format_pkg::DefaultArith,
  parameter  gg_pkg::sides_t        Sides   = '0,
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
  localparam int unsigned Count = gg_pkg::side_count(Sides);
  localparam int unsigned Kinds = Count + 32'(Arith.epilogue.accumulate);
  localparam bit ReadsMemory = Kinds != 0;
  localparam int unsigned SideLatency = ReadsMemory ? 3 : 1;
  localparam int unsigned Latency = SideLatency + Arith.epilogue_latency;

  typedef struct packed {
    logic [PartBits-1:0] part;
    logic [ElemBits-1:0] last_element;
  } place_t;

  logic [Width-1:0][AccBits-1:0] sums;
  logic [Width-1:0][OutBits-1:0] old, results;
  logic [63:0] values[Count+1][Width];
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
    logic [Kinds-1:0] wanted;
    logic [gg_pkg::index_bits(Kinds)-1:0] side_kind;
    logic [7:0] first_row;
    logic side_valid, side_ready, side_ends_row;

    for (genvar i = 0; i < Kinds; i++) begin : g_wanted
      if (i < Count) begin : g_array
        assign wanted[i] = (epilogue_i.steps & Sides[i].step) != '0;
      end else begin : g_old
        assign wanted[i] = epilogue_i.steps.accumulate;
      end
    end

    gg_side_reader #(
      .Shape(Shape),
      .Arith(Arith),
      .Sides(Sides),
      .Kinds(Kinds)
    ) u_reader (
      .clk_i,
      .rst_i,
      .extent_i,
      .c_i,
      .c_step_n_i,
      .addresses_i(epilogue_i.sides),
      .per_item_i (epilogue_i.columns_per_item),
      .wanted_i   (wanted),
      .ar_valid_o,
      .ar_ready_i,
      .ar_o,
      .r_valid_i,
      .r_data_i,
      .r_last_i,
      .valid_o    (side_valid),
      .ready_i    (side_ready),
      .word_o     (side_word),
      .kind_o     (side_kind),
      .first_row_o(first_row),
      .ends_row_o (side_ends_row)
    );

    gg_side_inputs #(
      .Shape(Shape),
      .Arith(Arith),
      .Sides(Sides),
      .Kinds(Kinds)
    ) u_inputs (
      .clk_i,
      .rst_i,
      .wanted_i       (wanted),
      .word_valid_i   (side_valid),
      .word_ready_o   (side_ready),
      .word_i         (side_word),
      .kind_i         (side_kind),
      .first_row_i    (first_row),
      .word_ends_row_i(side_ends_row),
      .present_o      (present),
      .take_i         (take),
      .ends_word_i    (ends_word),
      .ends_row_i,
      .ends_tile_i,
      .old_o          (old),
      .values_o       (values)
    );
  end else begin : g_no_side
    logic unused_side;
    assign unused_side = ^{extent_i, c_i, c_step_n_i, ends_tile_i, ar_ready_i, r_valid_i, r_data_i,
                           r_last_i};
    assign present = 1'b1;
    assign {ar_valid_o, ar_o} = '0;
    assign old = '0;
    assign values[0] = '{default: '0};
  end

  // ---- Arithmetic ----

  // An array that is not built in gets the index of the zeros.
  localparam int unsigned Bias = gg_pkg::side_index(Sides, 128'("bias"));
  localparam int unsigned Multiplier = gg_pkg::side_index(Sides, 128'("multiplier"));
  localparam int unsigned Shift = gg_pkg::side_index(Sides, 128'("shift"));
  localparam int unsigned RowScale = gg_pkg::side_index(Sides, 128'("row_scale"));
  localparam int unsigned ColumnScale = gg_pkg::side_index(Sides, 128'("column_scale"));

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
      .steps_i       (epilogue_i.steps),
      .alpha_i       (epilogue_i.alpha[AccBits-1:0]),
      .beta_i        (epilogue_i.beta[AccBits-1:0]),
      .c_zero_i      (epilogue_i.c_zero),
      .acc_i         (sums[i]),
      .old_i         (old[i]),
      .bias_i        (values[Bias][i][AccBits-1:0]),
      .multiplier_i  (values[Multiplier][i][31:0]),
      .shift_i       (values[Shift][i][5:0]),
      .row_scale_i   (values[RowScale][i][31:0]),
      .column_scale_i(values[ColumnScale][i][31:0]),
      .out_o         (results[i])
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
