// Lines up the epilogue's other operands with the sums: the table, the old C, the residual, and
// the values of each column and row. The next tile's values are loaded while this one drains.
module gg_side_inputs #(
  parameter  gg_pkg::shape_t        Shape    = gg_pkg::DefaultShape,
  parameter  gg_format_pkg::arith_t Arith    = gg_format_pkg::DefaultArith,
  parameter  gg_pkg::sides_t        Sides    = '0,
  localparam int unsigned           Count    = gg_pkg::side_count(Sides),
  parameter  int unsigned           Kinds    = Count + 1,
  localparam int unsigned           KindBits = gg_pkg::index_bits(Kinds),
  localparam int unsigned           BusBits  = 8 * Shape.bus_bytes,
  localparam int unsigned           Width    = Shape.store_elements,
  localparam int unsigned           BeatBits = Width * Arith.out.bits
) (
  input  logic                            clk_i,
  input  logic                            rst_i,
  input  gg_format_pkg::steps_t           steps_i,

  input  logic                            word_valid_i,
  output logic                            word_ready_o,
  input  logic [BusBits-1:0]              word_i,
  input  gg_pkg::side_marks_t             marks_i,

  output gg_stage_pkg::table_write_t      table_o,

  output logic                            present_o,  // everything for the next beat is here
  input  logic                            take_i,
  input  logic                            ends_word_i,
  input  logic                            ends_row_i,
  input  logic                            ends_tile_i,

  // Three cycles after take_i. The matrices are the old C and then the residual. The values are by
  // array and then by element; the last row is 0.
  output logic [1:0][BeatBits-1:0]        matrices_o,
  output logic [63:0]                     values_o[Count+1][Width]
);
  localparam int unsigned TileN = Shape.pes * Shape.inner_n;
  localparam int unsigned TileM = Shape.lanes * Shape.inner_m;
  localparam int unsigned RowBits = gg_pkg::index_bits(TileN);
  localparam int unsigned ColBits = gg_pkg::index_bits(TileM);
  localparam int unsigned WordBits = gg_format_pkg::larger(RowBits, ColBits);
  localparam int unsigned Parts = BusBits / BeatBits;
  localparam gg_format_pkg::steps_t Built = Arith.epilogue;

  logic [WordBits-1:0] write_word_q;
  logic [RowBits-1:0] read_row_q;
  logic [ColBits-1:0] read_beat_q;
  logic [KindBits-1:0] kind, last_array;
  logic [Kinds-1:0] wanted, readies, presents;
  logic write_slot_q, read_slot_q, has_arrays, slot_free, loaded, load, loads_tile, frees_tile;
  logic unused;

  // Which of these are read depends on the arrays built in.
  assign unused = ^{word_i, marks_i, ends_word_i, write_word_q, read_row_q, read_beat_q, readies,
                    loaded};

  always_comb begin
    {has_arrays, last_array} = '0;
    for (int i = 0; i < int'(Count); i++) begin
      if (wanted[i]) {has_arrays, last_array} = {1'b1, KindBits'(i)};
    end
  end

  assign kind         = marks_i.kind[KindBits-1:0];
  assign word_ready_o = Kinds == Count ? slot_free : readies[kind];
  assign load         = word_valid_i && (Kinds == Count || int'(kind) < int'(Count)) && slot_free;
  assign loads_tile   = load && marks_i.ends_row && kind == last_array;
  assign frees_tile   = take_i && ends_tile_i && has_arrays;
  assign present_o    = (wanted & ~presents) == '0;

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      {write_word_q, write_slot_q, read_row_q, read_beat_q, read_slot_q} <= '0;
    end else begin
      if (load) write_word_q <= marks_i.ends_row ? '0 : write_word_q + 1'b1;
      if (loads_tile) write_slot_q <= !write_slot_q;
      if (take_i) read_beat_q <= ends_row_i ? '0 : read_beat_q + 1'b1;
      if (take_i && ends_row_i) read_row_q <= ends_tile_i ? '0 : read_row_q + 1'b1;
      if (frees_tile) read_slot_q <= !read_slot_q;
    end
  end

  gg_tokens #(
    .Total(2)
  ) u_free_slots (
    .clk_i,
    .rst_i,
    .take_i(loads_tile),
    .give_i(frees_tile),
    .any_o (slot_free)
  );

  gg_tokens #(
    .Total  (2),
    .Initial(0)
  ) u_loaded_slots (
    .clk_i,
    .rst_i,
    .take_i(frees_tile),
    .give_i(loads_tile),
    .any_o (loaded)
  );

  for (genvar i = 0; i < Kinds; i++) begin : g_kind
    localparam gg_format_pkg::steps_t Step = gg_pkg::step_of_kind(Sides, Built, i);

    assign wanted[i] = (steps_i & Step) != '0;

    if (i < Count) begin : g_array
      assign {readies[i], presents[i]} = {slot_free, loaded};
    end else if (Step.lookup) begin : g_table
      gg_table_loader #(
        .BusBytes(Shape.bus_bytes)
      ) u_loader (
        .clk_i,
        .rst_i,
        .valid_i (word_valid_i && kind == i),
        .ready_o (readies[i]),
        .word_i,
        .write_o (table_o),
        .loaded_o(presents[i])
      );
    end else begin : g_matrix
      logic [Parts-1:0][BeatBits-1:0] word;

      if (i == Kinds - 1) begin : g_last
        gg_skid #(
          .Width(BusBits)
        ) u_words (
          .clk_i,
          .rst_i,
          .in_valid_i (word_valid_i && kind == i),
          .in_ready_o (readies[i]),
          .in_data_i  (word_i),
          .out_valid_o(presents[i]),
          .out_ready_i(take_i && ends_word_i),
          .out_data_o (word)
        );
      end else begin : g_tile
        // A tile's old C is ahead of its residual, so all of it must wait here.
        gg_fifo #(
          .Width (BusBits),
          .Depth (2 ** gg_pkg::index_bits(TileN * gg_pkg::ceil_div(TileM, Parts * Width))),
          .Fabric(Shape.fabric)
        ) u_words (
          .clk_i,
          .rst_i,
          .in_valid_i (word_valid_i && kind == i),
          .in_ready_o (readies[i]),
          .in_data_i  (word_i),
          .out_valid_o(presents[i]),
          .out_ready_i(take_i && ends_word_i),
          .out_data_o (word)
        );
      end

      gg_delay #(
        .Width (BeatBits),
        .Cycles(3)
      ) u_align (
        .clk_i,
        .data_i(word[32'(read_beat_q)%Parts]),
        .data_o(matrices_o[Step.residual])
      );
    end
  end

  if (!Built.lookup) begin : g_no_table
    assign table_o = '0;
  end
  if (Kinds == gg_pkg::side_kinds(Sides, Built & ~gg_pkg::OldCStep)) begin : g_no_old
    assign matrices_o[0] = '0;
  end
  if (!Built.residual) begin : g_no_residual
    assign matrices_o[1] = '0;
  end

  for (genvar i = 0; i < Count; i++) begin : g_array
    localparam gg_pkg::side_t Side = Sides[i];
    localparam int unsigned PerWord = BusBits / Side.bits;
    // A per-row array gives one value to the whole beat. Its first word may begin with values of
    // the tile above.
    localparam int unsigned Skipped = TileN % PerWord == 0 ? 0 : PerWord - 1;
    localparam int unsigned Values = Side.per_row ? Skipped + TileN : TileM;
    localparam int unsigned PerBeat = Side.per_row ? 1 : Width;
    localparam int unsigned IndexBits = gg_pkg::index_bits(Values);

    logic [PerBeat-1:0][Side.kept_bits-1:0] values;
    logic [IndexBits-1:0] beat;
    logic write;

    assign write = load && kind == i;

    if (Side.per_row) begin : g_rows
      logic [1:0][IndexBits-1:0] skip_q;
      always_ff @(posedge clk_i) begin
        if (write) skip_q[write_slot_q] <= IndexBits'({32'(marks_i.first_row) & Skipped});
      end
      assign beat = skip_q[read_slot_q] + IndexBits'(read_row_q);
    end else begin : g_columns
      assign beat = read_beat_q;
    end

    gg_column_buffer #(
      .Fabric  (Shape.fabric),
      .Columns (Values),
      .Bits    (Side.bits),
      .KeptBits(Side.kept_bits),
      .PerWord (PerWord),
      .Width   (PerBeat)
    ) u_buffer (
      .clk_i,
      .write_i     (write),
      .write_slot_i(write_slot_q),
      .write_word_i(IndexBits'(write_word_q)),
      .write_data_i(word_i),
      .read_slot_i (read_slot_q),
      .read_beat_i (beat),
      .read_data_o (values)
    );

    for (genvar e = 0; e < Width; e++) begin : g_element
      assign values_o[i][e] = 64'(values[e%PerBeat]);
    end
  end

  assign values_o[Count] = '{default: '0};
endmodule
