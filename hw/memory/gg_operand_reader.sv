// Reads A or B from memory, tile by tile, and marks each word for gg_feeder.
//
//               addresses           transport
//   row-major   gg_operand_blocks   gg_reader
//   an image    gg_conv_reader, which also serves as the gg_reader of a row-major A
//   packed      gg_packed_runs      gg_wide_reader
module gg_operand_reader #(
  parameter  gg_pkg::shape_t   Shape   = gg_pkg::DefaultShape,
  parameter  bit               IsB     = 1'b1,
  parameter  gg_pkg::operand_t Operand = gg_pkg::DefaultOperand,
  localparam int unsigned      BusBits = 8 * Shape.bus_bytes,
  localparam int unsigned      Ports   = Operand.word_bits / BusBits
) (
  input  logic                                    clk_i,
  input  logic                                    rst_i,
  input  gg_pkg::extent_t                         extent_i,
  input  gg_pkg::image_t                          image_i,
  input  logic           [Ports-1:0][63:0]        bases_i,   // these three are in words
  input  logic           [31:0]                   pitch_i,
  input  logic           [31:0]                   stride_i,
  input  logic           [31:0]                   last_k_i,
  input  logic                                    transposed_i,

  output logic           [Ports-1:0]              ar_valid_o,
  input  logic           [Ports-1:0]              ar_ready_i,
  output gg_pkg::burst_t [Ports-1:0]              ar_o,
  input  logic           [Ports-1:0]              r_valid_i,
  input  logic           [Ports-1:0][BusBits-1:0] r_data_i,
  input  logic           [Ports-1:0]              r_last_i,

  output logic                                    valid_o,
  input  logic                                    ready_i,
  output logic           [Operand.word_bits-1:0]  word_o,
  output gg_pkg::marks_t                          marks_o
);
  localparam bit MayConvolve = Shape.convolution && !IsB;

  logic unused_image;
  assign unused_image = ^image_i;

  if (Operand.is_packed) begin : g_packed
    localparam int unsigned Slices = gg_pkg::beats_per_word(Operand);

    typedef struct packed {
      logic [gg_pkg::index_bits(Operand.tile/Operand.width)-1:0] last_beat;
      logic [gg_pkg::index_bits(Slices)-1:0]                     last_slice;
      logic                                                      ends_job;
    } tag_t;

    logic [63:0] run_offset;
    logic [31:0] run_last_word;
    logic run_valid, run_ready, ends_run, unused_transposed;
    tag_t run_tag, tag;

    assign unused_transposed = transposed_i;

    gg_packed_runs #(
      .Shape  (Shape),
      .IsB    (IsB),
      .Operand(Operand)
    ) u_runs (
      .clk_i,
      .rst_i,
      .extent_i,
      .pitch_i,
      .stride_i,
      .last_k_i,
      .valid_o     (run_valid),
      .ready_i     (run_ready),
      .offset_o    (run_offset),
      .last_word_o (run_last_word),
      .last_beat_o (run_tag.last_beat),
      .last_slice_o(run_tag.last_slice),
      .ends_job_o  (run_tag.ends_job)
    );

    gg_wide_reader #(
      .Shape  (Shape),
      .Ports  (Ports),
      .TagBits($bits(tag_t))
    ) u_reader (
      .clk_i,
      .rst_i,
      .bases_i,
      .run_valid_i    (run_valid),
      .run_ready_o    (run_ready),
      .run_offset_i   (run_offset),
      .run_last_word_i(run_last_word),
      .run_tag_i      (run_tag),
      .ar_valid_o,
      .ar_ready_i,
      .ar_o,
      .r_valid_i,
      .r_data_i,
      .r_last_i,
      .word_valid_o   (valid_o),
      .word_ready_i   (ready_i),
      .word_o,
      .ends_run_o     (ends_run),
      .tag_o          (tag)
    );

    assign marks_o = '{
        ends_row: 1'b0,
        ends_block: ends_run,
        in_last_block: tag.ends_job,
        last_in_word: 16'(tag.last_slice),
        last_beat: 32'(tag.last_beat)
    };
  end else begin : g_row_major
    localparam bit HasAlongK = gg_pkg::has_order(Shape, IsB, 1'b1);
    localparam bit HasAcrossK = gg_pkg::has_order(Shape, IsB, 1'b0);
    localparam int unsigned PerWord = BusBits / Operand.element_bits;
    localparam int unsigned TileWords = gg_pkg::ceil_div(Operand.tile, PerWord);
    localparam int unsigned WordBits = gg_pkg::index_bits(
        gg_format_pkg::larger(HasAlongK ? Shape.a_burst : 1, HasAcrossK ? TileWords : 1)
    );

    typedef struct packed {
      logic [gg_pkg::index_bits(PerWord)-1:0] last_element;
      logic                                   ends_job;
    } tag_t;

    logic [63:0] block_addr;
    logic [31:0] block_last_row;
    logic [WordBits-1:0] block_last_word;
    logic along_k, block_valid, block_ready, ends_row, ends_block;
    tag_t block_tag, tag;

    assign along_k = gg_pkg::lies_along_k(Shape, IsB, transposed_i);

    gg_operand_blocks #(
      .Shape   (Shape),
      .IsB     (IsB),
      .PerWord (PerWord),
      .WordBits(WordBits)
    ) u_blocks (
      .clk_i,
      .rst_i         (rst_i || (MayConvolve && image_i.operation.convolution)),
      .extent_i,
      .matrix_i      ({bases_i, pitch_i, stride_i}),
      .last_k_i,
      .along_k_i     (along_k),
      .valid_o       (block_valid),
      .ready_i       (block_ready),
      .addr_o        (block_addr),
      .last_row_o    (block_last_row),
      .last_word_o   (block_last_word),
      .last_element_o(block_tag.last_element),
      .ends_job_o    (block_tag.ends_job)
    );

    if (MayConvolve) begin : g_image
      gg_conv_reader #(
        .Shape   (Shape),
        .Bits    (Operand.element_bits),
        .WordBits(WordBits)
      ) u_reader (
        .clk_i,
        .rst_i,
        .extent_i,
        .matrix_i         ({bases_i, pitch_i, stride_i}),
        .image_i,
        .last_k_i,
        .block_valid_i    (block_valid),
        .block_ready_o    (block_ready),
        .block_addr_i     (block_addr),
        .block_last_row_i (block_last_row),
        .block_last_word_i(block_last_word),
        .block_tag_i      (block_tag),
        .ar_valid_o,
        .ar_ready_i,
        .ar_o,
        .r_valid_i,
        .r_data_i,
        .r_last_i,
        .word_valid_o     (valid_o),
        .word_ready_i     (ready_i),
        .word_o,
        .ends_row_o       (ends_row),
        .ends_block_o     (ends_block),
        .tag_o            (tag)
      );
    end else begin : g_matrix
      gg_reader #(
        .Shape   (Shape),
        .RowBits (32),
        .WordBits(WordBits),
        .TagBits ($bits(tag_t))
      ) u_reader (
        .clk_i,
        .rst_i,
        .pitch_i,
        .block_valid_i    (block_valid),
        .block_ready_o    (block_ready),
        .block_addr_i     (block_addr),
        .block_last_row_i (block_last_row),
        .block_last_word_i(block_last_word),
        .block_tag_i      (block_tag),
        .ar_valid_o,
        .ar_ready_i,
        .ar_o,
        .r_valid_i,
        .r_data_i,
        .r_last_i,
        .word_valid_o     (valid_o),
        .word_ready_i     (ready_i),
        .word_o,
        .ends_row_o       (ends_row),
        .ends_block_o     (ends_block),
        .tag_o            (tag)
      );
    end

    assign marks_o = '{
        ends_row: ends_row,
        ends_block: ends_block,
        in_last_block: tag.ends_job,
        last_in_word: 16'(tag.last_element),
        last_beat: '0
    };
  end
endmodule
