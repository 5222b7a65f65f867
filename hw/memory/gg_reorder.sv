// Turns the words of a row-major A or B, block by block as gg_operand_blocks lists them, into beats
// in the order of use. Values past K are zeroed; rows or columns past the edge are arbitrary.
module gg_reorder #(
  parameter  gg_pkg::shape_t   Shape      = gg_pkg::DefaultShape,
  parameter  gg_pkg::operand_t Operand    = gg_pkg::DefaultOperand,
  parameter  bit               HasAlongK  = 1'b1,
  parameter  bit               HasAcrossK = 1'b1,
  localparam int unsigned      Width      = Operand.width,
  localparam int unsigned      KWidth     = Operand.k_width,
  localparam int unsigned      Bits       = Operand.element_bits,
  localparam int unsigned      PerWord    = Operand.word_bits / Bits,
  localparam int unsigned      ElemBits   = gg_pkg::index_bits(PerWord)
) (
  input  logic                                   clk_i,
  input  logic                                   rst_i,
  input  logic                                   along_k_i,
  input  logic [31:0]                            last_k_i,
  input  logic                                   in_valid_i,
  output logic                                   in_ready_o,
  input  logic [Operand.word_bits-1:0]           in_data_i,
  input  logic                                   in_ends_row_i,
  input  logic                                   in_ends_block_i,
  input  logic [ElemBits-1:0]                    in_last_element_i,  // of each row's last word
  input  logic                                   in_last_block_i,
  output logic                                   out_valid_o,
  input  logic                                   out_ready_i,        // from a register
  output logic [Width-1:0][KWidth-1:0][Bits-1:0] out_data_o,
  output logic                                   out_ends_step_o,
  output logic                                   out_ends_job_o
);
  localparam int unsigned SliceBits = gg_pkg::index_bits(PerWord / Width);

  typedef struct packed {
    logic [Width-1:0][KWidth-1:0][Bits-1:0] data;
    logic                                   ends_step;
    logic                                   ends_job;
  } beat_t;

  logic along_ready, along_valid, across_ready, across_valid;
  beat_t along, across, beat;

  if (HasAlongK) begin : g_along_k
    localparam int unsigned GroupBits = gg_pkg::index_bits(PerWord / KWidth);
    logic unused_ends_block;

    gg_transposer #(
      .Fabric  (Shape.fabric),
      .Bits    (Bits),
      .PerWord (PerWord),
      .Rows    (Width),
      .Cols    (KWidth),
      .MaxRows (Operand.tile),
      .MaxWords(Shape.a_burst),
      .Slots   (2)
    ) u_transposer (
      .clk_i,
      .rst_i,
      .in_valid_i       (in_valid_i && along_k_i),
      .in_ready_o       (along_ready),
      .in_data_i,
      .in_ends_row_i,
      .in_ends_block_i,
      .in_last_group_i  (GroupBits'(in_last_element_i >> $clog2(KWidth))),
      .in_ends_job_i    (in_last_block_i),
      .out_valid_o      (along_valid),
      .out_ready_i,
      .out_data_o       (along.data),
      .out_ends_column_o(along.ends_step),
      .out_ends_block_o (unused_ends_block),
      .out_ends_job_o   (along.ends_job)
    );
  end else begin : g_no_along_k
    assign {along_ready, along_valid, along} = '0;
  end

  if (HasAcrossK && KWidth == 1) begin : g_across_k
    logic ends_row;

    gg_slicer #(
      .Width (Width * Bits),
      .Slices(PerWord / Width)
    ) u_slicer (
      .clk_i,
      .rst_i,
      .in_valid_i     (in_valid_i && !along_k_i),
      .in_ready_o     (across_ready),
      .in_data_i,
      .in_ends_row_i,
      .in_last_slice_i(SliceBits'(in_last_element_i >> $clog2(Width))),
      .out_valid_o    (across_valid),
      .out_ready_i,
      .out_data_o     (across.data),
      .out_ends_row_o (ends_row)
    );

    assign across.ends_step = ends_row;
    assign across.ends_job  = ends_row && in_ends_block_i && in_last_block_i;
  end else if (HasAcrossK) begin : g_interleave
    // KWidth rows of memory make one step: the same corner turn, with the axes swapped.
    logic [KWidth-1:0][Width-1:0][Bits-1:0] by_k;
    logic unused_ends_column;

    gg_transposer #(
      .Fabric  (Shape.fabric),
      .Bits    (Bits),
      .PerWord (PerWord),
      .Rows    (KWidth),
      .Cols    (Width),
      .MaxRows (KWidth),
      .MaxWords(gg_pkg::ceil_div(Operand.tile, PerWord)),
      .Slots   (4)
    ) u_interleaver (
      .clk_i,
      .rst_i,
      .in_valid_i       (in_valid_i && !along_k_i),
      .in_ready_o       (across_ready),
      .in_data_i,
      .in_ends_row_i,
      .in_ends_block_i,
      .in_last_group_i  (SliceBits'(in_last_element_i >> $clog2(Width))),
      .in_ends_job_i    (in_last_block_i),
      .out_valid_o      (across_valid),
      .out_ready_i,
      .out_data_o       (by_k),
      .out_ends_column_o(unused_ends_column),
      .out_ends_block_o (across.ends_step),
      .out_ends_job_o   (across.ends_job)
    );

    for (genvar i = 0; i < Width; i++) begin : g_index
      for (genvar k = 0; k < KWidth; k++) begin : g_k
        assign across.data[i][k] = by_k[k][i];
      end
    end
  end else begin : g_no_across_k
    assign {across_ready, across_valid, across} = '0;
  end

  assign in_ready_o      = along_k_i ? along_ready : across_ready;
  assign beat            = along_k_i ? along : across;
  assign out_valid_o     = along_valid || across_valid;
  assign out_ends_step_o = beat.ends_step;
  assign out_ends_job_o  = beat.ends_job;

  // What lies past K is padding, or RAM that was never written. Zeroing one operand would give the
  // right sum, but a four-state simulator takes zero times X for X, so both are zeroed.
  if (KWidth == 1) begin : g_whole_steps
    logic unused_last_k;
    assign unused_last_k = ^last_k_i;
    assign out_data_o    = beat.data;
  end else begin : g_short_last_step
    logic last_step, unused_first_step;

    gg_countdown #(
      .Stride(KWidth)
    ) u_steps (
      .clk_i,
      .rst_i,
      .last_i (last_k_i),
      .next_i (out_valid_o && out_ready_i && beat.ends_step),
      .first_o(unused_first_step),
      .last_o (last_step)
    );

    for (genvar k = 0; k < KWidth; k++) begin : g_k
      logic past_k_q;

      always_ff @(posedge clk_i) past_k_q <= last_k_i % KWidth + 1 <= k;
      for (genvar i = 0; i < Width; i++) begin : g_index
        assign out_data_o[i][k] = k > 0 && last_step && past_k_q ? '0 : beat.data[i][k];
      end
    end
  end
endmodule
