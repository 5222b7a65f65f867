// Turns the wide words of a packed operand into beats of whole groups. It takes a word a cycle.
//
// A word of zero points or of scales comes just before the first elements that need it, in that
// order, so a word goes to the first plane that is empty and otherwise holds elements.
//
//   words -+- zero points -+
//          +- scales ------+- bundle - slicer - beats
//          +- elements ----+
//
// A bundle is the groups of one word of elements, or of several words if a beat is that wide.
module gg_unpacker #(
  parameter  gg_pkg::operand_t Operand   = gg_pkg::DefaultOperand,
  localparam int unsigned      WordBits  = Operand.word_bits,
  localparam int unsigned      GroupBits = gg_pkg::group_bits(Operand),
  localparam int unsigned      BeatBits  = gg_pkg::index_bits(Operand.tile / Operand.width),
  localparam int unsigned      Slices    = gg_pkg::beats_per_word(Operand),
  localparam int unsigned      SliceBits = gg_pkg::index_bits(Slices)
) (
  input  logic                                    clk_i,
  input  logic                                    rst_i,
  input  logic                                    in_valid_i,
  output logic                                    in_ready_o,
  input  logic [WordBits-1:0]                     in_data_i,
  input  logic                                    in_ends_tile_i,
  input  logic [BeatBits-1:0]                     in_last_beat_i,   // of each step
  input  logic [SliceBits-1:0]                    in_last_slice_i,  // of the tile's last word
  input  logic                                    in_last_tile_i,
  output logic                                    out_valid_o,
  input  logic                                    out_ready_i,
  output logic [Operand.width-1:0][GroupBits-1:0] out_data_o,
  output logic                                    out_ends_step_o,
  output logic                                    out_ends_job_o
);
  localparam int unsigned ElementBits = Operand.k_width * Operand.element_bits;
  localparam int unsigned Groups = Slices * Operand.width;
  localparam int unsigned Words = gg_pkg::words_per_beat(Operand);
  localparam int unsigned CountBits = gg_pkg::index_bits(Words);

  if (Groups * gg_format_pkg::larger(Operand.scale_bits, Operand.zero_bits) > WordBits)
  begin : g_bad_planes
    $fatal(1, "the scales or zero points of one bundle are more than a word");
  end

  // ---- Words into bundles ----

  logic [Groups-1:0][ElementBits-1:0] elements_q;
  logic [Groups-1:0][GroupBits-1:0] bundle;
  logic [BeatBits-1:0] last_beat_q, beat_q;
  logic [SliceBits-1:0] last_slice_q;
  logic [CountBits-1:0] word_q;
  logic [1:0] empty;  // the planes of zero points and of scales
  logic bundle_valid_q, bundle_ready, has_room, takes_elements, completes;
  logic ends_tile_q, last_tile_q, ends_tile;

  assign has_room       = !bundle_valid_q || bundle_ready;
  assign in_ready_o     = empty != 0 || has_room;
  assign takes_elements = in_valid_i && empty == 0 && has_room;
  assign completes      = takes_elements && word_q == CountBits'(Words - 1);

  always_ff @(posedge clk_i) begin
    if (takes_elements) begin
      elements_q   <= $bits(elements_q)'({in_data_i, elements_q} >> WordBits);
      ends_tile_q  <= in_ends_tile_i;
      last_beat_q  <= in_last_beat_i;
      last_slice_q <= in_last_slice_i;
      last_tile_q  <= in_last_tile_i;
    end
    if (rst_i || completes) word_q <= '0;
    else if (takes_elements) word_q <= word_q + 1'b1;
    if (rst_i) bundle_valid_q <= 1'b0;
    else if (has_room) bundle_valid_q <= completes;
  end

  for (genvar g = 0; g < Groups; g++) begin : g_elements
    assign bundle[g][0+:ElementBits] = elements_q[g];
  end

  for (genvar p = 0; p < 2; p++) begin : g_plane
    localparam int unsigned Bits = p == 0 ? Operand.zero_bits : Operand.scale_bits;
    localparam int unsigned Offset = p == 0 ? ElementBits + Operand.scale_bits : ElementBits;

    if (Bits == 0) begin : g_absent
      assign empty[p] = 1'b0;
    end else begin : g_present
      logic [Groups-1:0][Bits-1:0] part, part_q;

      gg_plane #(
        .Width(Groups * Bits),
        .Parts(WordBits / (Groups * Bits))
      ) u_plane (
        .clk_i,
        .rst_i,
        .empty_o    (empty[p]),
        .load_i     (in_valid_i && (p == 0 || !empty[0])),
        .word_i     (in_data_i),
        .part_o     (part),
        .next_i     (completes),
        .ends_tile_i(in_ends_tile_i)
      );

      always_ff @(posedge clk_i) if (takes_elements) part_q <= part;

      for (genvar g = 0; g < Groups; g++) begin : g_group
        assign bundle[g][Offset+:Bits] = part_q[g];
      end
    end
  end

  // ---- Bundles into beats ----

  gg_slicer #(
    .Width (Operand.width * GroupBits),
    .Slices(Slices)
  ) u_slicer (
    .clk_i,
    .rst_i,
    .in_valid_i     (bundle_valid_q),
    .in_ready_o     (bundle_ready),
    .in_data_i      (bundle),
    .in_ends_row_i  (ends_tile_q),
    .in_last_slice_i(last_slice_q),
    .out_valid_o,
    .out_ready_i,
    .out_data_o,
    .out_ends_row_o (ends_tile)
  );

  assign out_ends_step_o = beat_q == last_beat_q;
  assign out_ends_job_o  = ends_tile && last_tile_q;

  always_ff @(posedge clk_i) begin
    if (rst_i) beat_q <= '0;
    else if (out_valid_o && out_ready_i) beat_q <= out_ends_step_o ? '0 : beat_q + 1'b1;
  end
endmodule
