// An AXI4 write master for the tiles of C.
//
// A burst is announced only when all its words are buffered: on a shared in-order interconnect, a
// write that waited for its data could block the very reads that the data depends on.
module gg_writer #(
  parameter  gg_pkg::shape_t Shape   = gg_pkg::DefaultShape,
  parameter  int unsigned    PerWord = 4,
  localparam int unsigned    BusBits = 8 * Shape.bus_bytes
) (
  input  logic                       clk_i,
  input  logic                       rst_i,
  input  gg_pkg::extent_t            extent_i,
  input  gg_pkg::matrix_t            c_i,
  input  logic [63:0]                c_step_n_i,

  // The end of a queue of write_depth words, and the pulse with which a word enters it.
  input  logic                       word_queued_i,
  input  logic                       word_valid_i,
  output logic                       word_ready_o,
  input  logic [BusBits-1:0]         word_i,
  input  logic [Shape.bus_bytes-1:0] strobes_i,

  output logic                       aw_valid_o,
  input  logic                       aw_ready_i,
  output gg_pkg::burst_t             aw_o,
  output logic                       w_valid_o,
  input  logic                       w_ready_i,
  output logic [BusBits-1:0]         w_data_o,
  output logic [Shape.bus_bytes-1:0] w_strobes_o,
  output logic                       w_last_o,
  input  logic                       b_valid_i,

  output logic                       done_o           // the last response is in
);
  localparam int unsigned TileN = Shape.pes * Shape.inner_n;
  localparam int unsigned TileM = Shape.lanes * Shape.inner_m;
  localparam int unsigned RowBits = gg_pkg::index_bits(TileN);
  localparam int unsigned ColBits = gg_pkg::index_bits(TileM);
  localparam int unsigned LenBits = $clog2(Shape.write_burst);
  localparam int unsigned Depth = Shape.write_depth;
  localparam int unsigned MaxUnanswered = 255;

  // ---- Addresses ----

  logic [63:0] tile_addr;
  logic [RowBits-1:0] tile_last_row;
  logic [ColBits-1:0] tile_last_col;
  logic tile_valid, tile_ready, tile_ends_job, unused_ends_m, unused_ends_item;
  logic cut_valid, cut_ready, cut_ends_tile, cut_in_last_tile, unused_ends_row;
  logic next_valid, next_ends_job, may_announce, announce_ready, announce_valid, announce;
  gg_pkg::burst_t cut, next;

  gg_tile_addresser #(
    .TileN(TileN),
    .TileM(TileM)
  ) u_tiles (
    .clk_i,
    .rst_i,
    .extent_i,
    .base_i     (c_i.base),
    .stride_i   (c_i.stride),
    .step_n_i   (c_step_n_i),
    .step_m_i   (64'(TileM) / 64'(PerWord)),
    .valid_o    (tile_valid),
    .ready_i    (tile_ready),
    .addr_o     (tile_addr),
    .last_row_o (tile_last_row),
    .last_col_o (tile_last_col),
    .ends_m_o   (unused_ends_m),
    .ends_item_o(unused_ends_item),
    .ends_job_o (tile_ends_job)
  );

  gg_block_bursts #(
    .BusBytes(Shape.bus_bytes),
    .MaxBurst(Shape.write_burst),
    .RowBits (RowBits),
    .WordBits(ColBits),
    .TagBits (1)
  ) u_bursts (
    .clk_i,
    .rst_i,
    .pitch_i          (c_i.pitch),
    .block_valid_i    (tile_valid),
    .block_ready_o    (tile_ready),
    .block_addr_i     (tile_addr),
    .block_last_row_i (tile_last_row),
    .block_last_word_i(tile_last_col >> $clog2(PerWord)),
    .block_tag_i      (tile_ends_job),
    .burst_valid_o    (cut_valid),
    .burst_ready_i    (cut_ready),
    .burst_o          (cut),
    .ends_row_o       (unused_ends_row),
    .ends_block_o     (cut_ends_tile),
    .tag_o            (cut_in_last_tile)
  );

  gg_skid #(
    .Width($bits(cut) + 1)
  ) u_next (
    .clk_i,
    .rst_i,
    .in_valid_i (cut_valid),
    .in_ready_o (cut_ready),
    .in_data_i  ({cut, cut_ends_tile && cut_in_last_tile}),
    .out_valid_o(next_valid),
    .out_ready_i(may_announce && announce_ready),
    .out_data_o ({next, next_ends_job})
  );

  // ---- Announcing bursts, and counting their responses ----

  logic [$clog2(Depth):0] buffered;
  logic [$clog2(MaxUnanswered+1)-1:0] answerable;
  logic unused_any_buffered, unused_any_answerable, answerable_q, answered_q;
  logic announced_q, announced_last_q, announced_all_q;
  logic [LenBits-1:0] announced_len_q;

  assign may_announce = answerable_q && (buffered[$clog2(Depth):LenBits] != 0 ||
                                         buffered[LenBits-1:0] > next.len[LenBits-1:0]);
  assign announce = next_valid && may_announce && announce_ready;

  gg_credits #(
    .Total   (Depth),
    .Initial (0),
    .TakeBits(LenBits)
  ) u_buffered (
    .clk_i,
    .rst_i,
    .take_i (announce),
    .extra_i(next.len[LenBits-1:0]),
    .give_i (word_queued_i),
    .count_o(buffered),
    .any_o  (unused_any_buffered)
  );

  gg_credits #(
    .Total(MaxUnanswered)
  ) u_answerable (
    .clk_i,
    .rst_i,
    .take_i (announced_q),
    .extra_i(1'b0),
    .give_i (answered_q),
    .count_o(answerable),
    .any_o  (unused_any_answerable)
  );

  gg_skid #(
    .Width($bits(next))
  ) u_announced (
    .clk_i,
    .rst_i,
    .in_valid_i (announce),
    .in_ready_o (announce_ready),
    .in_data_i  (next),
    .out_valid_o(announce_valid),
    .out_ready_i(aw_ready_i),
    .out_data_o (aw_o)
  );

  assign aw_valid_o = announce_valid && !rst_i;

  always_ff @(posedge clk_i) begin
    announced_q      <= !rst_i && announce;
    announced_len_q  <= next.len[LenBits-1:0];
    announced_last_q <= next_ends_job;
    announced_all_q  <= !rst_i && (announced_all_q || (announced_q && announced_last_q));
    answered_q       <= !rst_i && b_valid_i;
    // The count and this flag each lag by a cycle, so the flag keeps some credits in hand.
    answerable_q     <= answerable >= 4;
    done_o           <= !rst_i && announced_all_q && 32'(answerable) == MaxUnanswered;
  end

  // ---- Data ----

  logic [LenBits-1:0] len, beat_q;
  logic len_valid, write, unused_len_ready;

  assign w_valid_o    = len_valid && word_valid_i && !rst_i;
  assign w_data_o     = word_i;
  assign w_strobes_o  = strobes_i;
  assign w_last_o     = beat_q == len;
  assign word_ready_o = len_valid && w_ready_i;
  assign write        = word_valid_i && word_ready_o;

  always_ff @(posedge clk_i) begin
    if (rst_i) beat_q <= '0;
    else if (write) beat_q <= w_last_o ? '0 : beat_q + 1'b1;
  end

  gg_fifo #(
    .Width (LenBits),
    .Depth (Depth),
    .Fabric(Shape.fabric)
  ) u_lengths (
    .clk_i,
    .rst_i,
    .in_valid_i (announced_q),
    .in_ready_o (unused_len_ready),
    .in_data_i  (announced_len_q),
    .out_valid_o(len_valid),
    .out_ready_i(write && w_last_o),
    .out_data_o (len)
  );
endmodule
