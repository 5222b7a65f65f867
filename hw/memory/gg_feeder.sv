// Turns the words of A or B into beats in the order of use: for each tile and each step along K,
// the tile's rows of A or columns of B, `width` groups a cycle.
module gg_feeder #(
  parameter  gg_pkg::shape_t   Shape    = gg_pkg::DefaultShape,
  parameter  bit               IsB      = 1'b1,
  parameter  gg_pkg::operand_t Operand  = gg_pkg::DefaultOperand,
  localparam int unsigned      DataBits = Operand.width * gg_pkg::group_bits(Operand)
) (
  input  logic                         clk_i,
  input  logic                         rst_i,
  input  logic [31:0]                  last_k_i,
  input  logic                         transposed_i,

  input  logic                         in_valid_i,
  output logic                         in_ready_o,
  input  logic [Operand.word_bits-1:0] in_word_i,
  input  gg_pkg::marks_t               in_marks_i,

  output logic                         valid_o,
  input  logic                         ready_i,  // for B, from a register
  output logic [DataBits-1:0]          data_o,
  output logic                         ends_step_o,
  output logic                         ends_job_o
);
  localparam int unsigned Slices = gg_pkg::beats_per_word(Operand);

  logic [DataBits-1:0] beat;
  logic along_k, beat_valid, beat_ready, beat_ends_step, beat_ends_job, unused;

  assign along_k = gg_pkg::lies_along_k(Shape, IsB, transposed_i);

  // Which of these are read depends on the layout and the sizes.
  assign unused = ^{last_k_i, along_k, in_marks_i};

  if (Operand.is_packed) begin : g_packed
    localparam int unsigned BeatBits = gg_pkg::index_bits(Operand.tile / Operand.width);

    gg_unpacker #(
      .Operand(Operand)
    ) u_unpacker (
      .clk_i,
      .rst_i,
      .in_valid_i,
      .in_ready_o,
      .in_data_i      (in_word_i),
      .in_ends_tile_i (in_marks_i.ends_block),
      .in_last_beat_i (in_marks_i.last_beat[BeatBits-1:0]),
      .in_last_slice_i(in_marks_i.last_in_word[gg_pkg::index_bits(Slices)-1:0]),
      .in_last_tile_i (in_marks_i.in_last_block),
      .out_valid_o    (beat_valid),
      .out_ready_i    (beat_ready),
      .out_data_o     (beat),
      .out_ends_step_o(beat_ends_step),
      .out_ends_job_o (beat_ends_job)
    );
  end else begin : g_row_major
    localparam int unsigned ElemBits = gg_pkg::index_bits(Operand.word_bits / Operand.element_bits);

    gg_reorder #(
      .Shape     (Shape),
      .Operand   (Operand),
      .HasAlongK (gg_pkg::has_order(Shape, IsB, 1'b1)),
      .HasAcrossK(gg_pkg::has_order(Shape, IsB, 1'b0))
    ) u_reorder (
      .clk_i,
      .rst_i,
      .along_k_i        (along_k),
      .last_k_i,
      .in_valid_i,
      .in_ready_o,
      .in_data_i        (in_word_i),
      .in_ends_row_i    (in_marks_i.ends_row),
      .in_ends_block_i  (in_marks_i.ends_block),
      .in_last_element_i(in_marks_i.last_in_word[ElemBits-1:0]),
      .in_last_block_i  (in_marks_i.in_last_block),
      .out_valid_o      (beat_valid),
      .out_ready_i      (beat_ready),
      .out_data_o       (beat),
      .out_ends_step_o  (beat_ends_step),
      .out_ends_job_o   (beat_ends_job)
    );
  end

  if (IsB && Operand.is_packed && Slices == 1) begin : g_direct
    // These beats, the widest of all, come straight from the unpacker's register.
    assign beat_ready  = ready_i;
    assign valid_o     = beat_valid;
    assign data_o      = beat;
    assign ends_step_o = beat_ends_step;
    assign ends_job_o  = beat_ends_job;
  end else begin : g_registered
    gg_skid #(
      .Width(DataBits + 2)
    ) u_beats (
      .clk_i,
      .rst_i,
      .in_valid_i (beat_valid),
      .in_ready_o (beat_ready),
      .in_data_i  ({beat_ends_step, beat_ends_job, beat}),
      .out_valid_o(valid_o),
      .out_ready_i(ready_i),
      .out_data_o ({ends_step_o, ends_job_o, data_o})
    );
  end
endmodule
