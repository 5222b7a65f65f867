// Asks for bursts, and queues their words. The last word of a burst ends a row or a block if the
// burst does.
//
// It asks only for what its queue can hold, so RREADY is always high. Holding RREADY low instead
// could lock one port against another on a shared interconnect.
module gg_burst_reader #(
  parameter  gg_pkg::shape_t Shape   = gg_pkg::DefaultShape,
  parameter  int unsigned    TagBits = 1,
  localparam int unsigned    BusBits = 8 * Shape.bus_bytes
) (
  input  logic                clk_i,
  input  logic                rst_i,
  input  logic                burst_valid_i,
  output logic                burst_ready_o,
  input  gg_pkg::burst_t      burst_i,
  input  logic                ends_row_i,
  input  logic                ends_block_i,
  input  logic [TagBits-1:0]  tag_i,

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

  mark_t asked, answered;
  logic [$clog2(Depth):0] room;
  logic has_room, request_ready, request_valid, ask, freed_q;
  logic unused_any_room, unused_mark_ready, unused_mark_valid, unused_word_ready;

  assign has_room      = room >> LenBits != 0;  // for the longest burst
  assign burst_ready_o = has_room && request_ready;
  assign ask           = burst_valid_i && burst_ready_o;
  assign asked         = '{ends_row: ends_row_i, ends_block: ends_block_i, tag: tag_i};

  always_ff @(posedge clk_i) freed_q <= !rst_i && word_valid_o && word_ready_i;

  gg_credits #(
    .Total   (Depth),
    .TakeBits(LenBits)
  ) u_room (
    .clk_i,
    .rst_i,
    .take_i (ask),
    .extra_i(burst_i.len[LenBits-1:0]),
    .give_i (freed_q),
    .count_o(room),
    .any_o  (unused_any_room)
  );

  gg_skid #(
    .Width($bits(burst_i))
  ) u_requests (
    .clk_i,
    .rst_i,
    .in_valid_i (burst_valid_i && has_room),
    .in_ready_o (request_ready),
    .in_data_i  (burst_i),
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
