// Lines up the epilogue's other operands with the sums: old C and the values of each column.
// The next tile's columns are loaded while this one drains.
module gg_side_inputs #(
  parameter  gg_pkg::shape_t        Shape   = gg_pkg::DefaultShape,
  parameter  gg_format_pkg::arith_t Arith   = gg_format_pkg::DefaultArith,
  localparam int unsigned           BusBits = 8 * Shape.bus_bytes,
  localparam int unsigned           Width   = Shape.store_elements
) (
  input  logic                            clk_i,
  input  logic                            rst_i,
  input  logic [3:0]                      wanted_i,  // indexed by gg_pkg::side_e

  input  logic                            word_valid_i,
  output logic                            word_ready_o,
  input  logic [BusBits-1:0]              word_i,
  input  gg_pkg::side_e                   kind_i,
  input  logic                            word_ends_row_i,

  output logic                            present_o,  // everything for the next beat is here
  input  logic                            take_i,
  input  logic                            ends_word_i,
  input  logic                            ends_row_i,
  input  logic                            ends_tile_i,

  // Three cycles after take_i.
  output logic [Width*Arith.out.bits-1:0] old_o,
  output logic [Width*Arith.acc.bits-1:0] bias_o,
  output logic [Width*32-1:0]             multiplier_o,
  output logic [Width*6-1:0]              shift_o
);
  localparam int unsigned TileM = Shape.lanes * Shape.inner_m;
  localparam int unsigned ColBits = gg_pkg::index_bits(TileM);
  localparam int unsigned Parts = BusBits / $bits(old_o);

  logic [ColBits-1:0] write_word_q, read_beat_q;
  logic write_slot_q, read_slot_q, has_columns, slot_free, loaded, load, loads_tile, frees_tile;
  logic is_old, old_valid, old_ready;

  assign has_columns = wanted_i[gg_pkg::SideShift:gg_pkg::SideBias] != 0;
  assign is_old = kind_i == gg_pkg::SideOld;
  assign word_ready_o = is_old ? old_ready : slot_free;
  assign load = word_valid_i && !is_old && slot_free;
  assign loads_tile = load && word_ends_row_i &&
      (kind_i == gg_pkg::SideShift || !wanted_i[gg_pkg::SideShift]);
  assign frees_tile = take_i && ends_tile_i && has_columns;
  assign present_o = (loaded || !has_columns) && (old_valid || !wanted_i[gg_pkg::SideOld]);

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      {write_word_q, write_slot_q, read_beat_q, read_slot_q} <= '0;
    end else begin
      if (load) write_word_q <= word_ends_row_i ? '0 : write_word_q + 1'b1;
      if (loads_tile) write_slot_q <= !write_slot_q;
      if (take_i) read_beat_q <= ends_row_i ? '0 : read_beat_q + 1'b1;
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

  if (Arith.epilogue.accumulate) begin : g_old
    logic [Parts-1:0][$bits(old_o)-1:0] old_word;

    gg_skid #(
      .Width(BusBits)
    ) u_old_words (
      .clk_i,
      .rst_i,
      .in_valid_i (word_valid_i && is_old),
      .in_ready_o (old_ready),
      .in_data_i  (word_i),
      .out_valid_o(old_valid),
      .out_ready_i(take_i && ends_word_i),
      .out_data_o (old_word)
    );

    gg_delay #(
      .Width ($bits(old_o)),
      .Cycles(3)
    ) u_align (
      .clk_i,
      .data_i(old_word[32'(read_beat_q)%Parts]),
      .data_o(old_o)
    );
  end else begin : g_no_old
    logic [BusBits+ColBits:0] unused_word;
    assign unused_word = {word_i, read_beat_q, ends_word_i};
    assign {old_ready, old_valid} = '0;
    assign old_o = '0;
  end

  // The three buffers differ only in their widths and in the kind of word that they take.
  for (genvar kind = 0; kind < 3; kind++) begin : g_columns
    localparam gg_pkg::side_e Kind = gg_pkg::side_e'(kind);
    localparam bit IsBias = Kind == gg_pkg::SideBias;
    localparam int unsigned Bits = IsBias ? Arith.acc.bits : 32;
    localparam int unsigned KeptBits = Kind == gg_pkg::SideShift ? 6 : Bits;
    logic [Width*KeptBits-1:0] values;

    if (IsBias ? Arith.epilogue.bias : Arith.epilogue.requantize) begin : g_buffer
      gg_column_buffer #(
        .Columns (TileM),
        .Bits    (Bits),
        .KeptBits(KeptBits),
        .PerWord (BusBits / Bits),
        .Width   (Width)
      ) u_buffer (
        .clk_i,
        .write_i     (load && kind_i == Kind),
        .write_slot_i(write_slot_q),
        .write_word_i(write_word_q),
        .write_data_i(word_i),
        .read_slot_i (read_slot_q),
        .read_beat_i (read_beat_q),
        .read_data_o (values)
      );
    end else begin : g_none
      assign values = '0;
    end
  end

  assign bias_o       = g_columns[0].values;
  assign multiplier_o = g_columns[1].values;
  assign shift_o      = g_columns[2].values;
endmodule
