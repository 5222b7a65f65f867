// Turns sums into bus words of C, store_elements a cycle. The arithmetic is a plain pipeline: a
// beat enters only when its operands are present and the queue has room for its word.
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
  input  gg_stage_pkg::settings_t       settings_i,

  input  logic                          valid_i,
  output logic                          ready_o,
  input  logic [Width-1:0][AccBits-1:0] sums_i,
  input  logic                          ends_row_i,
  input  logic                          ends_tile_i,
  input  logic [ColBits-1:0]            last_col_i,

  input  logic                          side_valid_i,
  output logic                          side_ready_o,
  input  logic [BusBits-1:0]            side_word_i,
  input  gg_pkg::side_marks_t           side_marks_i,

  output logic                          c_valid_o,
  input  logic                          c_ready_i,
  output logic [BusBits-1:0]            c_word_o,
  output logic [Shape.bus_bytes-1:0]    c_strobes_o,
  output logic                          c_queued_o  // a word enters the queue
);
  localparam int unsigned OutBits = Arith.out.bits;
  localparam int unsigned PerWord = BusBits / OutBits;
  localparam int unsigned Parts = PerWord / Width;
  localparam int unsigned PartBits = gg_pkg::index_bits(Parts);
  localparam int unsigned ElemBits = gg_pkg::index_bits(PerWord);
  localparam int unsigned Count = gg_pkg::side_count(Sides);
  localparam int unsigned Kinds = gg_pkg::side_kinds(Sides, Arith.epilogue);
  localparam bit HasSides = Kinds != 0;
  localparam int unsigned SideLatency = HasSides ? 3 : 1;
  localparam int unsigned Latency = SideLatency + Arith.epilogue_latency;

  typedef struct packed {
    logic [PartBits-1:0] part;
    logic [ElemBits-1:0] last_element;
  } place_t;

  logic [Width-1:0][AccBits-1:0] sums;
  logic [Width-1:0][OutBits-1:0] old, residual, results;
  gg_stage_pkg::table_write_t table_write;
  logic [63:0] values[Count+1][Width];
  logic [PartBits-1:0] part_q;
  logic has_room, present, take, ends_word, freed_q;
  place_t entering, leaving;

  assign ready_o = has_room && present;
  assign take = valid_i && ready_o;
  assign ends_word = ends_row_i || part_q == PartBits'(Parts - 1);
  assign entering.part = part_q;
  assign entering.last_element = ElemBits'({(ends_row_i ? 32'(last_col_i) : '1) % PerWord});

  always_ff @(posedge clk_i) begin
    freed_q <= !rst_i && c_valid_o && c_ready_i;
    if (rst_i) part_q <= '0;
    else if (take) part_q <= ends_word ? '0 : part_q + 1'b1;
  end

  gg_tokens #(
    .Total(Shape.write_depth)
  ) u_room (
    .clk_i,
    .rst_i,
    .take_i(take && ends_word),
    .give_i(freed_q),
    .any_o (has_room)
  );

  // ---- The other operands ----

  if (HasSides) begin : g_side
    gg_side_inputs #(
      .Shape(Shape),
      .Arith(Arith),
      .Sides(Sides),
      .Kinds(Kinds)
    ) u_inputs (
      .clk_i,
      .rst_i,
      .steps_i     (settings_i.steps),
      .word_valid_i(side_valid_i),
      .word_ready_o(side_ready_o),
      .word_i      (side_word_i),
      .marks_i     (side_marks_i),
      .table_o     (table_write),
      .present_o   (present),
      .take_i      (take),
      .ends_word_i (ends_word),
      .ends_row_i,
      .ends_tile_i,
      .matrices_o  ({residual, old}),
      .values_o    (values)
    );
  end else begin : g_no_side
    logic unused_side;
    assign unused_side = ^{ends_tile_i, side_valid_i, side_word_i, side_marks_i};
    assign present = 1'b1;
    assign side_ready_o = 1'b0;
    assign {table_write, residual, old} = '0;
    assign values[0] = '{default: '0};
  end

  // ---- Arithmetic ----

  // An array that is not built in gets the index of the zeros.
  localparam int unsigned Bias = gg_pkg::side_index(Sides, 128'("bias"));
  localparam int unsigned Multiplier = gg_pkg::side_index(Sides, 128'("multiplier"));
  localparam int unsigned Shift = gg_pkg::side_index(Sides, 128'("shift"));
  localparam int unsigned RowScale = gg_pkg::side_index(Sides, 128'("row_scale"));
  localparam int unsigned ColumnScale = gg_pkg::side_index(Sides, 128'("column_scale"));

  gg_delay #(
    .Width ($bits(sums)),
    .Cycles(SideLatency)
  ) u_align (
    .clk_i,
    .data_i(sums_i),
    .data_o(sums)
  );

  for (genvar i = 0; i < Width; i++) begin : g_lane
    gg_stage_pkg::operands_t operands;

    assign operands = '{
        table_write: table_write,
        residual: 8'(residual[i]),
        old: 64'(old[i]),
        bias: values[Bias][i],
        multiplier: values[Multiplier][i][31:0],
        shift: values[Shift][i][5:0],
        row_scale: values[RowScale][i][31:0],
        column_scale: values[ColumnScale][i][31:0]
    };

    gg_epilogue_lane #(
      .Arith (Arith),
      .Fabric(Shape.fabric)
    ) u_lane (
      .clk_i,
      .settings_i,
      .operands_i(operands),
      .value_i   (sums[i]),
      .value_o   (results[i])
    );
  end

  // ---- Packing. A part is rewritten until its beat arrives, so it needs no valid bit. ----

  logic [BusBits-1:0] word_q;
  logic [Shape.bus_bytes-1:0] strobes_q;
  logic unused_queue_ready;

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
    .pulse_o(c_queued_o)
  );

  for (genvar p = 0; p < Parts; p++) begin : g_part
    always_ff @(posedge clk_i) begin
      if (leaving.part == p) word_q[p*$bits(results)+:$bits(results)] <= results;
    end
  end

  localparam int unsigned OutBytes = OutBits / 8;
  localparam logic [Shape.bus_bytes-1:0] PastFirst = '1 << OutBytes;

  always_ff @(posedge clk_i) strobes_q <= ~(PastFirst << (OutBytes * leaving.last_element));

  gg_fifo #(
    .Width (BusBits + Shape.bus_bytes),
    .Depth (Shape.write_depth),
    .Fabric(Shape.fabric)
  ) u_words (
    .clk_i,
    .rst_i,
    .in_valid_i (c_queued_o),
    .in_ready_o (unused_queue_ready),
    .in_data_i  ({strobes_q, word_q}),
    .out_valid_o(c_valid_o),
    .out_ready_i(c_ready_i),
    .out_data_o ({c_strobes_o, c_word_o})
  );
endmodule
