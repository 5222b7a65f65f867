// Takes gg_reader's place for an A that may be an image. A matrix still comes as blocks. A
// convolution's words are listed here, and those inside the image are read through the same queue.
//
//   blocks ----------- gg_block_bursts -+- gg_burst_reader -+- words
//   gg_conv_walker -+- gg_burst_merger -+                   |
//                   +------ a mark for each word -----------+  for padding, and for spare channels
module gg_conv_reader #(
  parameter  gg_pkg::shape_t Shape    = gg_pkg::DefaultShape,
  parameter  int unsigned    Bits     = 8,  // of an element
  parameter  int unsigned    WordBits = 8,
  localparam int unsigned    BusBits  = 8 * Shape.bus_bytes,
  localparam int unsigned    PerWord  = BusBits / Bits,
  localparam int unsigned    ElemBits = gg_pkg::index_bits(PerWord)
) (
  input  logic                clk_i,
  input  logic                rst_i,
  input  gg_pkg::extent_t     extent_i,
  input  gg_pkg::matrix_t     matrix_i,
  input  gg_pkg::image_t      image_i,
  input  logic [31:0]         last_k_i,

  input  logic                block_valid_i,  // low in a convolution
  output logic                block_ready_o,
  input  logic [63:0]         block_addr_i,
  input  logic [31:0]         block_last_row_i,
  input  logic [WordBits-1:0] block_last_word_i,
  input  logic [ElemBits:0]   block_tag_i,    // {a row's last element, whether it ends the call}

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
  output logic [ElemBits:0]   tag_o           // in a convolution, only a block's last word has it
);
  typedef struct packed {
    logic is_padding;
    logic ends_tap;
    logic ends_row;
    logic ends_block;
    logic ends_tile;
    logic ends_job;
  } mark_t;

  // ---- Asking ----

  gg_pkg::burst_t matrix_burst, image_burst;
  mark_t listed, mark;
  logic [63:0] addr;
  logic [ElemBits:0] asked_tag, read_tag;
  logic [BusBits-1:0] read_word;
  logic convolves, listed_valid, follows, merger_ready, marks_ready, mark_valid, burst_ready;
  logic matrix_burst_valid, image_burst_valid, asked_ends_row, asked_ends_block;
  logic read_valid, read_ends_row, read_ends_block, is_padding;

  assign convolves = image_i.operation.convolution;

  gg_block_bursts #(
    .BusBytes(Shape.bus_bytes),
    .MaxBurst(Shape.read_burst),
    .RowBits (32),
    .WordBits(WordBits),
    .TagBits (ElemBits + 1)
  ) u_matrix_bursts (
    .clk_i,
    .rst_i,
    .pitch_i      (matrix_i.pitch),
    .block_valid_i,
    .block_ready_o,
    .block_addr_i,
    .block_last_row_i,
    .block_last_word_i,
    .block_tag_i,
    .burst_valid_o(matrix_burst_valid),
    .burst_ready_i(burst_ready),
    .burst_o      (matrix_burst),
    .ends_row_o   (asked_ends_row),
    .ends_block_o (asked_ends_block),
    .tag_o        (asked_tag)
  );

  gg_conv_walker #(
    .Shape  (Shape),
    .PerWord(PerWord)
  ) u_walker (
    .clk_i,
    .rst_i       (rst_i || !convolves),
    .extent_i,
    .matrix_i,
    .image_i,
    .last_k_i,
    .valid_o     (listed_valid),
    .ready_i     (merger_ready && marks_ready),
    .addr_o      (addr),
    .is_padding_o(listed.is_padding),
    .follows_o   (follows),
    .ends_tap_o  (listed.ends_tap),
    .ends_row_o  (listed.ends_row),
    .ends_block_o(listed.ends_block),
    .ends_tile_o (listed.ends_tile),
    .ends_job_o  (listed.ends_job)
  );

  gg_burst_merger #(
    .BusBytes(Shape.bus_bytes),
    .MaxBurst(Shape.read_burst)
  ) u_image_bursts (
    .clk_i,
    .rst_i,
    .word_valid_i (listed_valid && marks_ready),
    .word_ready_o (merger_ready),
    .addr_i       (addr),
    .skip_i       (listed.is_padding),
    .follows_i    (follows),
    .is_last_i    (listed.ends_job),
    .burst_valid_o(image_burst_valid),
    .burst_ready_i(burst_ready),
    .burst_o      (image_burst)
  );

  // It is deeper than a burst, so it is never full of words that wait for their burst to end.
  gg_fifo #(
    .Width ($bits(mark_t)),
    .Depth (Shape.read_depth),
    .Fabric(Shape.fabric)
  ) u_marks (
    .clk_i,
    .rst_i,
    .in_valid_i (listed_valid && merger_ready && marks_ready),
    .in_ready_o (marks_ready),
    .in_data_i  (listed),
    .out_valid_o(mark_valid),
    .out_ready_i(word_valid_o && word_ready_i),
    .out_data_o (mark)
  );

  gg_burst_reader #(
    .Shape  (Shape),
    .TagBits(ElemBits + 1)
  ) u_reader (
    .clk_i,
    .rst_i,
    .burst_valid_i(matrix_burst_valid || image_burst_valid),
    .burst_ready_o(burst_ready),
    .burst_i      (convolves ? image_burst : matrix_burst),
    .ends_row_i   (asked_ends_row),
    .ends_block_i (asked_ends_block),
    .tag_i        (asked_tag),
    .ar_valid_o,
    .ar_ready_i,
    .ar_o,
    .r_valid_i,
    .r_data_i,
    .r_last_i,
    .word_valid_o (read_valid),
    .word_ready_i (word_ready_i && !is_padding),
    .word_o       (read_word),
    .ends_row_o   (read_ends_row),
    .ends_block_o (read_ends_block),
    .tag_o        (read_tag)
  );

  // ---- Answering. A word's mark is always there before the word. ----

  logic [Bits-1:0] pad_value;
  logic [ElemBits-1:0] last_element;
  logic [31:0] last_channel;

  assign pad_value    = Bits'(signed'(image_i.pad_value));
  assign last_channel = 32'(image_i.channels) - 1;
  assign last_element = ElemBits'((mark.ends_tile ? last_k_i : '1) % PerWord);
  assign is_padding   = mark_valid && mark.is_padding;
  assign word_valid_o = is_padding || read_valid;
  assign ends_row_o   = convolves ? mark.ends_row : read_ends_row;
  assign ends_block_o = convolves ? mark.ends_block : read_ends_block;
  assign tag_o        = convolves ? {last_element, mark.ends_job} : read_tag;

  for (genvar i = 0; i < PerWord; i++) begin : g_element
    logic is_spare_q;  // in a tap's last word

    always_ff @(posedge clk_i) is_spare_q <= convolves && last_channel % PerWord + 1 <= i;

    assign word_o[i*Bits+:Bits] = is_spare_q && mark.ends_tap ? '0 :
                                  is_padding ? pad_value : read_word[i*Bits+:Bits];
  end
endmodule
