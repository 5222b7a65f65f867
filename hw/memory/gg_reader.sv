// An AXI4 read master: blocks of memory in, their words out, marked with the ends of rows and
// blocks and with the block's tag.
module gg_reader #(
  parameter  gg_pkg::shape_t Shape    = gg_pkg::DefaultShape,
  parameter  int unsigned    RowBits  = 8,
  parameter  int unsigned    WordBits = 8,
  parameter  int unsigned    TagBits  = 1,
  localparam int unsigned    BusBits  = 8 * Shape.bus_bytes
) (
  input  logic                clk_i,
  input  logic                rst_i,
  input  logic [31:0]         pitch_i,
  input  logic                block_valid_i,
  output logic                block_ready_o,
  input  logic [63:0]         block_addr_i,
  input  logic [RowBits-1:0]  block_last_row_i,
  input  logic [WordBits-1:0] block_last_word_i,
  input  logic [TagBits-1:0]  block_tag_i,

  output logic                ar_valid_o,
  input  logic                ar_ready_i,
  output gg_pkg::burst_t      ar_o,
  input  logic                r_valid_i,
  input  logic [BusBits-1:0]  r_data_i,
  input  logic                r_last_i,

  output logic                word_valid_o,
  input  logic                word_ready_i,
  output logic [BusBits-1:0]  word_o,
  output logic                ends_row_o,
  output logic                ends_block_o,
  output logic [TagBits-1:0]  tag_o
);
  gg_pkg::burst_t burst;
  logic [TagBits-1:0] tag;
  logic burst_valid, burst_ready, ends_row, ends_block;

  gg_block_bursts #(
    .BusBytes(Shape.bus_bytes),
    .MaxBurst(Shape.read_burst),
    .RowBits (RowBits),
    .WordBits(WordBits),
    .TagBits (TagBits)
  ) u_bursts (
    .clk_i,
    .rst_i,
    .pitch_i,
    .block_valid_i,
    .block_ready_o,
    .block_addr_i,
    .block_last_row_i,
    .block_last_word_i,
    .block_tag_i,
    .burst_valid_o(burst_valid),
    .burst_ready_i(burst_ready),
    .burst_o      (burst),
    .ends_row_o   (ends_row),
    .ends_block_o (ends_block),
    .tag_o        (tag)
  );

  gg_burst_reader #(
    .Shape  (Shape),
    .TagBits(TagBits)
  ) u_reader (
    .clk_i,
    .rst_i,
    .burst_valid_i(burst_valid),
    .burst_ready_o(burst_ready),
    .burst_i      (burst),
    .ends_row_i   (ends_row),
    .ends_block_i (ends_block),
    .tag_i        (tag),
    .ar_valid_o,
    .ar_ready_i,
    .ar_o,
    .r_valid_i,
    .r_data_i,
    .r_last_i,
    .word_valid_o,
    .word_ready_i,
    .word_o,
    .ends_row_o,
    .ends_block_o,
    .tag_o
  );
endmodule
