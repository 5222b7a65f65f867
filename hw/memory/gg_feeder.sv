// Reads A or B and delivers it in the order of use, however memory holds it: for each tile and each
// step along K, the tile's rows of A or columns of B, a beat of `width` groups a cycle.
// It only wires three stages together:
//
//               addressing          transport        order
//   row-major   gg_operand_blocks   gg_reader        gg_reorder
//   packed      gg_packed_runs      gg_wide_reader   gg_unpacker
module gg_feeder #(
  parameter  gg_pkg::shape_t   Shape    = gg_pkg::DefaultShape,
  parameter  bit               IsB      = 1'b1,
  parameter  gg_pkg::operand_t Operand  = gg_pkg::DefaultOperand,
  localparam int unsigned      BusBits  = 8 * Shape.bus_bytes,
  localparam int unsigned      Ports    = Operand.word_bits / BusBits,
  localparam int unsigned      DataBits = Operand.width * gg_pkg::group_bits(Operand)
) (
  input  logic                                    clk_i,
  input  logic                                    rst_i,
  input  gg_pkg::extent_t                         extent_i,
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
  input  logic                                    ready_i,   // for B, from a register
  output logic           [DataBits-1:0]           data_o,
  output logic                                    ends_step_o,
  output logic                                    ends_job_o
);
  localparam int unsigned Slices = gg_pkg::beats_per_word(Operand);

  logic [Operand.word_bits-1:0] word;
  logic [DataBits-1:0] beat;
  logic word_valid, word_ready, beat_valid, beat_ready, beat_ends_step, beat_ends_job;

  if (Operand.is_packed) begin : g_packed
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
      .word_valid_o   (word_valid),
      .word_ready_i   (word_ready),
      .word_o         (word),
      .ends_run_o     (ends_run),
      .tag_o          (tag)
    );

    gg_unpacker #(
      .Operand(Operand)
    ) u_unpacker (
      .clk_i,
      .rst_i,
      .in_valid_i     (word_valid),
      .in_ready_o     (word_ready),
      .in_data_i      (word),
      .in_ends_tile_i (ends_run),
      .in_last_beat_i (tag.last_beat),
      .in_last_slice_i(tag.last_slice),
      .in_last_tile_i (tag.ends_job),
      .out_valid_o    (beat_valid),
      .out_ready_i    (beat_ready),
      .out_data_o     (beat),
      .out_ends_step_o(beat_ends_step),
      .out_ends_job_o (beat_ends_job)
    );
  end else begin : g_row_major
    // A is stored along K unless it is transposed, B only if it is.
    localparam bit [3:0] AlongKLayouts = IsB ? 4'b1100 : 4'b0101;
    localparam bit HasAlongK = |(Shape.layouts & AlongKLayouts);
    localparam bit HasAcrossK = |(Shape.layouts & ~AlongKLayouts);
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

    assign along_k = HasAlongK && (!HasAcrossK || transposed_i == IsB);

    gg_operand_blocks #(
      .Shape   (Shape),
      .IsB     (IsB),
      .PerWord (PerWord),
      .WordBits(WordBits)
    ) u_blocks (
      .clk_i,
      .rst_i,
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
      .word_valid_o     (word_valid),
      .word_ready_i     (word_ready),
      .word_o           (word),
      .ends_row_o       (ends_row),
      .ends_block_o     (ends_block),
      .tag_o            (tag)
    );

    gg_reorder #(
      .Shape     (Shape),
      .Operand   (Operand),
      .HasAlongK (HasAlongK),
      .HasAcrossK(HasAcrossK)
    ) u_reorder (
      .clk_i,
      .rst_i,
      .along_k_i        (along_k),
      .last_k_i,
      .in_valid_i       (word_valid),
      .in_ready_o       (word_ready),
      .in_data_i        (word),
      .in_ends_row_i    (ends_row),
      .in_ends_block_i  (ends_block),
      .in_last_element_i(tag.last_element),
      .in_last_block_i  (tag.ends_job),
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
