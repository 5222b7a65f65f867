// Lists the runs of words that make up a packed A or B: one for each tile of C.
//
// A run's length takes the product of the steps along K and the beats in a step. That is worked
// out a bit a cycle, while the run before is read, so a run is offered every BeatBits + 6 cycles.
module gg_packed_runs #(
  parameter  gg_pkg::shape_t   Shape     = gg_pkg::DefaultShape,
  parameter  bit               IsB       = 1'b1,
  parameter  gg_pkg::operand_t Operand   = gg_pkg::DefaultOperand,
  localparam int unsigned      BeatBits  = gg_pkg::index_bits(Operand.tile / Operand.width),
  localparam int unsigned      Slices    = gg_pkg::beats_per_word(Operand),
  localparam int unsigned      SliceBits = gg_pkg::index_bits(Slices)
) (
  input  logic                 clk_i,
  input  logic                 rst_i,
  input  gg_pkg::extent_t      extent_i,
  input  logic [31:0]          pitch_i,       // words from one tile's run to the next
  input  logic [31:0]          stride_i,
  input  logic [31:0]          last_k_i,
  output logic                 valid_o,
  input  logic                 ready_i,
  output logic [63:0]          offset_o,
  output logic [31:0]          last_word_o,
  output logic [BeatBits-1:0]  last_beat_o,   // of each step
  output logic [SliceBits-1:0] last_slice_o,  // the last beat's place in the last word
  output logic                 ends_job_o
);
  localparam int unsigned TileN = Shape.pes * Shape.inner_n;
  localparam int unsigned TileM = Shape.lanes * Shape.inner_m;
  localparam int unsigned WordsPerBeat = gg_pkg::words_per_beat(Operand);
  localparam int unsigned ElementBits = Operand.k_width * Operand.element_bits;
  localparam int unsigned CountBits = 32 + $clog2(Slices);

  // The words of a plane of scales or zero points that go with the words 0 to `last` of elements.
  function automatic logic [31:0] plane_words(logic [31:0] last, int unsigned bits);
    return bits == 0 ? '0 : (last >> $clog2(ElementBits) - $clog2(bits)) + 1;
  endfunction

  logic [gg_pkg::index_bits(TileN)-1:0] tile_last_row;
  logic [gg_pkg::index_bits(TileM)-1:0] tile_last_col;
  logic tile_valid, unused_ends_m, unused_ends_item;

  gg_tile_addresser #(
    .TileN(TileN),
    .TileM(TileM)
  ) u_tiles (
    .clk_i,
    .rst_i,
    .extent_i,
    .base_i     ('0),
    .stride_i,
    .step_n_i   (IsB ? '0 : 64'(pitch_i)),
    .step_m_i   (IsB ? 64'(pitch_i) : '0),
    .valid_o    (tile_valid),
    .ready_i    (valid_o && ready_i),
    .addr_o     (offset_o),
    .last_row_o (tile_last_row),
    .last_col_o (tile_last_col),
    .ends_m_o   (unused_ends_m),
    .ends_item_o(unused_ends_item),
    .ends_job_o
  );

  // The tile's last beat is beats x last_step + last_beat, with beats = last_beat + 1. Each cycle
  // doubles the sum and takes in the highest remaining bit of both beats and last_beat.
  logic [CountBits-1:0] last_step, sum_q;
  logic [BeatBits:0] beats_q, last_beat_q;
  logic [31:0] last_element_word, plane_words_q;
  logic [$clog2(BeatBits+4)-1:0] cycle_q;
  logic idle, multiplying;

  assign last_step = CountBits'({last_k_i / Operand.k_width});
  assign last_beat_o = BeatBits'({(IsB ? 32'(tile_last_col) : 32'(tile_last_row)) / Operand.width});
  assign last_slice_o = Slices > 1 ? SliceBits'(sum_q) : '0;
  assign last_element_word = sum_q[CountBits-1-:32] * WordsPerBeat | WordsPerBeat - 1;
  assign idle = cycle_q == 0;
  assign multiplying = 32'(cycle_q) <= BeatBits + 1;

  always_ff @(posedge clk_i) begin
    if (idle) begin
      sum_q       <= '0;
      beats_q     <= {1'b0, last_beat_o} + 1'b1;
      last_beat_q <= {1'b0, last_beat_o};
    end else if (multiplying) begin
      sum_q <= {sum_q[CountBits-2:0], last_beat_q[BeatBits]} + (beats_q[BeatBits] ? last_step : '0);
      beats_q     <= beats_q << 1;
      last_beat_q <= last_beat_q << 1;
    end
    plane_words_q <= plane_words(last_element_word, Operand.scale_bits) +
                     plane_words(last_element_word, Operand.zero_bits);
    last_word_o   <= last_element_word + plane_words_q;

    if (rst_i || (valid_o && ready_i)) begin
      {cycle_q, valid_o} <= '0;
    end else if (32'(cycle_q) == BeatBits + 3) begin
      valid_o <= 1'b1;
    end else if (tile_valid) begin
      cycle_q <= cycle_q + 1'b1;
    end
  end
endmodule
