// An AXI4 read master: blocks of memory in, their words out, marked with the ends of rows and
// blocks and with the block's tag.
//
// It asks only for what its queue can hold, so RREADY is always high. Holding RREADY low instead
// could lock one port against another on a shared interconnect.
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
  localparam int unsigned Depth = Shape.read_depth;
  localparam int unsigned LenBits = $clog2(Shape.read_burst);

  typedef struct packed {
    logic               ends_row;
    logic               ends_block;
    logic [TagBits-1:0] tag;
  } mark_t;

  gg_pkg::burst_t burst;
  mark_t asked, answered;
  logic [$clog2(Depth):0] room;
  logic burst_valid, has_room, request_ready, request_valid, ask, freed_q;
  logic unused_any_room, unused_mark_ready, unused_mark_valid, unused_word_ready;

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
    .burst_ready_i(has_room && request_ready),
    .burst_o      (burst),
    .ends_row_o   (asked.ends_row),
    .ends_block_o (asked.ends_block),
    .tag_o        (asked.tag)
  );

  assign has_room = room >> LenBits != 0;  // for the longest burst
  assign ask      = burst_valid && has_room && request_ready;

  always_ff @(posedge clk_i) freed_q <= !rst_i && word_valid_o && word_ready_i;

  gg_credits #(
    .Total   (Depth),
    .TakeBits(LenBits)
  ) u_room (
    .clk_i,
    .rst_i,
    .take_i (ask),
    .extra_i(burst.len[LenBits-1:0]),
    .give_i (freed_q),
    .count_o(room),
    .any_o  (unused_any_room)
  );

  gg_skid #(
    .Width($bits(burst))
  ) u_requests (
    .clk_i,
    .rst_i,
    .in_valid_i (burst_valid && has_room),
    .in_ready_o (request_ready),
    .in_data_i  (burst),
    .out_valid_o(request_valid),
    .out_ready_i(ar_ready_i),
    .out_data_o (ar_o)
  );

  assign ar_valid_o = request_valid && !rst_i;

  // Data is registered on arrival. By then its burst's mark has come through the queue.
  logic [BusBits-1:0] arrived_data_q;
  logic arrived_q, arrived_last_q;

  always_ff @(posedge clk_i) begin
    arrived_q <= !rst_i && r_valid_i;
    if (r_valid_i) {arrived_last_q, arrived_data_q} <= {r_last_i, r_data_i};
  end

  gg_fifo #(
    .Width ($bits(mark_t)),
    .Depth (Depth),
    .Fabric(Shape.fabric)
  ) u_marks (
    .clk_i,
    .rst_i,
    .in_valid_i (ask),
    .in_ready_o (unused_mark_ready),
    .in_data_i  (asked),
    .out_valid_o(unused_mark_valid),
    .out_ready_i(arrived_q && arrived_last_q),
    .out_data_o (answered)
  );

  gg_fifo #(
    .Width ($bits(mark_t) + BusBits),
    .Depth (Depth),
    .Fabric(Shape.fabric)
  ) u_words (
    .clk_i,
    .rst_i,
    .in_valid_i(arrived_q),
    .in_ready_o(unused_word_ready),
    .in_data_i({
      answered.ends_row && arrived_last_q,
      answered.ends_block && arrived_last_q,
      answered.tag,
      arrived_data_q
    }),
    .out_valid_o(word_valid_o),
    .out_ready_i(word_ready_i),
    .out_data_o({ends_row_o, ends_block_o, tag_o, word_o})
  );
endmodule
