// Reads A or B and delivers it in the order of use, however memory holds it: for each tile and each
// step along K, the tile's rows of A or columns of B, Width a cycle with KWidth values of k each.
// Values past the edge of the matrix are arbitrary.
module gg_feeder #(
  parameter  gg_pkg::shape_t Shape   = gg_pkg::DefaultShape,
  parameter  bit             IsB     = 1'b0,
  parameter  int unsigned    Bits    = 8,
  parameter  int unsigned    KWidth  = 1,
  localparam int unsigned    Width   = IsB ? Shape.b_width : Shape.a_width,
  localparam int unsigned    BusBits = 8 * Shape.bus_bytes
) (
  input  logic                                   clk_i,
  input  logic                                   rst_i,
  input  gg_pkg::extent_t                        extent_i,
  input  gg_pkg::matrix_t                        matrix_i,
  input  logic [31:0]                            last_k_i,
  input  logic                                   transposed_i,

  output logic                                   ar_valid_o,
  input  logic                                   ar_ready_i,
  output gg_pkg::burst_t                         ar_o,
  input  logic                                   r_valid_i,
  input  logic [BusBits-1:0]                     r_data_i,
  input  logic                                   r_last_i,

  output logic                                   valid_o,
  input  logic                                   ready_i,
  output logic [Width-1:0][KWidth-1:0][Bits-1:0] data_o,
  output logic                                   ends_step_o,
  output logic                                   ends_job_o
);
  // A is stored along K unless it is transposed, B only if it is.
  localparam bit [3:0] AlongKLayouts = IsB ? 4'b1100 : 4'b0101;
  localparam bit HasAlongK = |(Shape.layouts & AlongKLayouts);
  localparam bit HasAcrossK = |(Shape.layouts & ~AlongKLayouts);

  localparam int unsigned Tile = IsB ? Shape.lanes * Shape.inner_m : Shape.pes * Shape.inner_n;
  localparam int unsigned PerWord = BusBits / Bits;
  localparam int unsigned TileWords = gg_pkg::ceil_div(Tile, PerWord);
  localparam int unsigned WordBits = gg_pkg::index_bits(
      gg_format_pkg::larger(HasAlongK ? Shape.a_burst : 1, HasAcrossK ? TileWords : 1)
  );
  localparam int unsigned ElemBits = gg_pkg::index_bits(PerWord);

  typedef struct packed {
    logic [Width-1:0][KWidth-1:0][Bits-1:0] data;
    logic                                   ends_step;
    logic                                   ends_job;
  } beat_t;
  typedef struct packed {
    logic [ElemBits-1:0] last_element;
    logic                ends_job;
  } tag_t;

  logic [63:0] block_addr;
  logic [31:0] block_last_row;
  logic [WordBits-1:0] block_last_word;
  logic [BusBits-1:0] word;
  logic along_k, block_valid, block_ready, word_valid, ends_row, ends_block, beat_ready;
  logic along_ready, along_valid, across_ready, across_valid;
  tag_t block_tag, tag;
  beat_t along, across;

  assign along_k = HasAlongK && (!HasAcrossK || transposed_i == IsB);

  gg_operand_blocks #(
    .Shape   (Shape),
    .IsB     (IsB),
    .PerWord (PerWord),
    .WordBits(WordBits)
  ) u_blocks (
    .along_k_i     (along_k),
    .valid_o       (block_valid),
    .ready_i       (block_ready),
    .addr_o        (block_addr),
    .last_row_o    (block_last_row),
    .last_word_o   (block_last_word),
    .last_element_o(block_tag.last_element),
    .ends_job_o    (block_tag.ends_job),
    .*
  );

  gg_reader #(
    .Shape   (Shape),
    .RowBits (32),
    .WordBits(WordBits),
    .TagBits ($bits(tag_t))
  ) u_reader (
    .pitch_i          (matrix_i.pitch),
    .block_valid_i    (block_valid),
    .block_ready_o    (block_ready),
    .block_addr_i     (block_addr),
    .block_last_row_i (block_last_row),
    .block_last_word_i(block_last_word),
    .block_tag_i      (block_tag),
    .word_valid_o     (word_valid),
    .word_ready_i     (along_k ? along_ready : across_ready),
    .word_o           (word),
    .ends_row_o       (ends_row),
    .ends_block_o     (ends_block),
    .tag_o            (tag),
    .*
  );

  if (HasAlongK) begin : g_along_k
    localparam int unsigned GroupBits = gg_pkg::index_bits(PerWord / KWidth);
    logic unused_ends_block;

    gg_transposer #(
      .Bits    (Bits),
      .PerWord (PerWord),
      .Rows    (Width),
      .Cols    (KWidth),
      .MaxRows (Tile),
      .MaxWords(Shape.a_burst),
      .Slots   (2)
    ) u_transposer (
      .clk_i,
      .rst_i,
      .in_valid_i       (word_valid && along_k),
      .in_ready_o       (along_ready),
      .in_data_i        (word),
      .in_ends_row_i    (ends_row),
      .in_ends_block_i  (ends_block),
      .in_last_group_i  (GroupBits'(tag.last_element >> $clog2(KWidth))),
      .in_ends_job_i    (tag.ends_job),
      .out_valid_o      (along_valid),
      .out_ready_i      (beat_ready),
      .out_data_o       (along.data),
      .out_ends_column_o(along.ends_step),
      .out_ends_block_o (unused_ends_block),
      .out_ends_job_o   (along.ends_job)
    );
  end else begin : g_no_along_k
    assign {along_ready, along_valid, along} = '0;
  end

  localparam int unsigned SliceBits = gg_pkg::index_bits(PerWord / Width);

  if (HasAcrossK && KWidth == 1) begin : g_across_k
    gg_slicer #(
      .Width (Width * Bits),
      .Slices(PerWord / Width)
    ) u_slicer (
      .clk_i,
      .rst_i,
      .in_valid_i     (word_valid && !along_k),
      .in_ready_o     (across_ready),
      .in_data_i      (word),
      .in_ends_row_i  (ends_row),
      .in_last_slice_i(SliceBits'(tag.last_element >> $clog2(Width))),
      .out_valid_o    (across_valid),
      .out_ready_i    (beat_ready),
      .out_data_o     (across.data),
      .out_ends_row_o (across.ends_step)
    );

    assign across.ends_job = across.ends_step && ends_block && tag.ends_job;
  end else if (HasAcrossK) begin : g_interleave
    // KWidth rows of memory make one step: the same corner turn, with the axes swapped.
    logic [KWidth-1:0][Width-1:0][Bits-1:0] by_k;
    logic unused_ends_column;

    gg_transposer #(
      .Bits    (Bits),
      .PerWord (PerWord),
      .Rows    (KWidth),
      .Cols    (Width),
      .MaxRows (KWidth),
      .MaxWords(TileWords),
      .Slots   (4)
    ) u_interleaver (
      .clk_i,
      .rst_i,
      .in_valid_i       (word_valid && !along_k),
      .in_ready_o       (across_ready),
      .in_data_i        (word),
      .in_ends_row_i    (ends_row),
      .in_ends_block_i  (ends_block),
      .in_last_group_i  (SliceBits'(tag.last_element >> $clog2(Width))),
      .in_ends_job_i    (tag.ends_job),
      .out_valid_o      (across_valid),
      .out_ready_i      (beat_ready),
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

  gg_skid #(
    .Width($bits(beat_t))
  ) u_beats (
    .clk_i,
    .rst_i,
    .in_valid_i (along_valid || across_valid),
    .in_ready_o (beat_ready),
    .in_data_i  (along_k ? along : across),
    .out_valid_o(valid_o),
    .out_ready_i(ready_i),
    .out_data_o ({data_o, ends_step_o, ends_job_o})
  );
endmodule
