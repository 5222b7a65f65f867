// Turns taps into sums, and hands them on store_elements at a time, as gg_drain does. The lanes are
// a plain pipeline: a word's taps are sent only when the queue has room for it.
module gg_window_sums #(
  parameter  gg_pkg::shape_t        Shape   = gg_pkg::DefaultShape,
  parameter  gg_format_pkg::arith_t Arith   = gg_format_pkg::DefaultArith,
  localparam int unsigned           Lanes   = Shape.window_lanes,
  localparam int unsigned           Width   = Shape.store_elements,
  localparam int unsigned           AccBits = Arith.acc.bits
) (
  input  logic                          clk_i,
  input  logic                          rst_i,
  input  logic                          takes_maximum_i,
  input  logic [31:0]                   last_col_i,

  output logic                          has_room_o,
  input  logic                          takes_room_i,
  input  logic                          ends_word_i,
  input  gg_window_pkg::marks_t         marks_i,
  input  logic [Lanes-1:0][7:0]         values_i,  // these two come BufferLatency cycles later
  input  logic [Lanes-1:0][7:0]         weights_i,

  output logic                          valid_o,
  input  logic                          ready_i,
  output logic [Width-1:0][AccBits-1:0] sums_o,
  output logic                          ends_row_o,
  output logic                          ends_tile_o
);
  import gg_window_pkg::*;

  localparam int unsigned Depth = 32;  // covers the trip of a credit, even if a word is one tap
  localparam int unsigned Latency = BufferLatency + LaneLatency;
  localparam int unsigned Groups = groups_per_word(Shape);
  localparam int unsigned Slices = Groups * Lanes / Width;

  // ---- The lanes. A maximum is found ahead of the product, and passes it with a weight of 1. ----

  logic [Lanes-1:0][SumBits-1:0] sums;
  logic starts_early, starts_late, forgets_maximum_q, forgets_sum_q, queues;
  marks_t marks;

  gg_delay #(.Width(1), .Cycles(BufferLatency - 1)) u_early (
    .clk_i, .data_i(marks_i.starts_window), .data_o(starts_early)
  );
  gg_delay #(.Width(1), .Cycles(LaneLatency - 1)) u_late (
    .clk_i, .data_i(starts_early), .data_o(starts_late)
  );
  gg_delay #(.Width($bits(marks)), .Cycles(Latency)) u_marks (
    .clk_i, .data_i(marks_i), .data_o(marks)
  );
  gg_pulse_delay #(.Cycles(Latency)) u_queues (
    .clk_i, .rst_i, .pulse_i(ends_word_i), .pulse_o(queues)
  );

  always_ff @(posedge clk_i) begin
    forgets_maximum_q <= starts_early || !takes_maximum_i;
    forgets_sum_q     <= starts_late || takes_maximum_i;
  end

  for (genvar i = 0; i < Lanes; i++) begin : g_lane
    gg_window_lane #(
      .SignedValues (Arith.a.kind == gg_format_pkg::KindInt),
      .SignedWeights(Arith.b.kind == gg_format_pkg::KindInt)
    ) u_lane (
      .clk_i,
      .forgets_maximum_i(forgets_maximum_q),
      .value_i          (values_i[i]),
      .weight_i         (weights_i[i]),
      .forgets_sum_i    (forgets_sum_q),
      .sum_o            (sums[i])
    );
  end

  // ---- Words. A group's place is rewritten until its last tap, so it needs no valid bit. ----

  logic [Groups-1:0][$bits(sums)-1:0] gathered, word;
  logic word_valid, word_ready, word_ends_row, word_ends_tile, freed_q, unused_ready, unused;

  assign unused = ^{marks, last_col_i};

  for (genvar g = 0; g < Groups; g++) begin : g_group
    if (g == Groups - 1) begin : g_last
      assign gathered[g] = sums;
    end else begin : g_earlier
      logic [$bits(sums)-1:0] sums_q;
      assign gathered[g] = 32'(marks.group) % Groups == g ? sums : sums_q;
      always_ff @(posedge clk_i) sums_q <= gathered[g];
    end
  end

  always_ff @(posedge clk_i) freed_q <= !rst_i && word_valid && word_ready;

  gg_tokens #(
    .Total(Depth)
  ) u_room (
    .clk_i,
    .rst_i,
    .take_i(takes_room_i),
    .give_i(freed_q),
    .any_o (has_room_o)
  );

  gg_fifo #(
    .Width ($bits(word) + 2),
    .Depth (Depth),
    .Fabric(Shape.fabric)
  ) u_words (
    .clk_i,
    .rst_i,
    .in_valid_i (queues),
    .in_ready_o (unused_ready),
    .in_data_i  ({marks.ends_pixel, marks.ends_tile, gathered}),
    .out_valid_o(word_valid),
    .out_ready_i(word_ready),
    .out_data_o ({word_ends_row, word_ends_tile, word})
  );

  // ---- Beats ----

  logic [Width-1:0][SumBits-1:0] slice, beat;
  logic slice_valid, slice_ready, slice_ends_row;

  gg_slicer #(
    .Width ($bits(slice)),
    .Slices(Slices)
  ) u_slicer (
    .clk_i,
    .rst_i,
    .in_valid_i     (word_valid),
    .in_ready_o     (word_ready),
    .in_data_i      (word),
    .in_ends_row_i  (word_ends_row),
    .in_last_slice_i(gg_pkg::index_bits(Slices)'({last_col_i / Width})),
    .out_valid_o    (slice_valid),
    .out_ready_i    (slice_ready),
    .out_data_o     (slice),
    .out_ends_row_o (slice_ends_row)
  );

  gg_skid #(
    .Width($bits(slice) + 2)
  ) u_beats (
    .clk_i,
    .rst_i,
    .in_valid_i (slice_valid),
    .in_ready_o (slice_ready),
    .in_data_i  ({slice, slice_ends_row, slice_ends_row && word_ends_tile}),
    .out_valid_o(valid_o),
    .out_ready_i(ready_i),
    .out_data_o ({beat, ends_row_o, ends_tile_o})
  );

  for (genvar i = 0; i < Width; i++) begin : g_sum
    assign sums_o[i] = AccBits'(signed'(beat[i]));
  end
  if (AccBits < SumBits) begin : g_wraps
    logic unused_high_bits;
    assign unused_high_bits = ^beat;
  end
endmodule
