// Empties the PEs' queues in row order while the next tile is computed. It sends a slot down the
// chain for each word that it has room for, and hands the sums on store_elements at a time.
module gg_drain #(
  parameter  gg_pkg::shape_t        Shape     = gg_pkg::DefaultShape,
  parameter  gg_format_pkg::arith_t Arith     = gg_format_pkg::DefaultArith,
  localparam int unsigned           AccBits   = Arith.acc.bits,
  localparam int unsigned           DrainBits = Shape.drain_elements * AccBits,
  localparam int unsigned           RowWords  = Shape.drain_words,
  localparam int unsigned           PeBits    = gg_pkg::index_bits(Shape.pes),
  localparam int unsigned           QueueBits = gg_pkg::index_bits(Shape.drain_rows * RowWords),
  localparam int unsigned           RowBits   = gg_pkg::index_bits(Shape.pes * Shape.inner_n),
  localparam int unsigned           ColBits   = gg_pkg::index_bits(Shape.lanes * Shape.inner_m)
) (
  input  logic                                    clk_i,
  input  logic                                    rst_i,
  input  logic                                    no_terms_i,  // K is 0: every sum is the identity

  input  logic                                    tile_valid_i,
  output logic                                    tile_ready_o,
  input  logic [RowBits-1:0]                      tile_last_row_i,
  input  logic [ColBits-1:0]                      tile_last_col_i,

  input  logic                                    row_readable_i,
  output logic                                    row_drained_o,
  output logic                                    slot_valid_o,
  output logic [PeBits-1:0]                       slot_pe_o,
  output logic [QueueBits-1:0]                    slot_addr_o,
  input  logic                                    drain_valid_i,
  input  logic [DrainBits-1:0]                    drain_i,

  output logic                                    valid_o,
  input  logic                                    ready_i,
  output logic [Shape.store_elements*AccBits-1:0] sums_o,
  output logic                                    ends_row_o,
  output logic                                    ends_tile_o,
  output logic [ColBits-1:0]                      last_col_o
);
  localparam int unsigned WordBits = gg_pkg::index_bits(RowWords);
  localparam int unsigned Slices = Shape.drain_elements / Shape.store_elements;
  localparam int unsigned SliceBits = gg_pkg::index_bits(Slices);

  typedef struct packed {
    logic               ends_row;
    logic               in_last_row;
    logic [ColBits-1:0] last_col;
  } mark_t;

  // ---- Slots ----

  logic [RowBits-1:0] rows_left_q;
  logic [ColBits-1:0] last_col_q;
  logic [WordBits-1:0] word_q;
  logic [PeBits-1:0] pe_q;
  logic [QueueBits-1:0] queue_row_q;
  logic in_tile_q, last_row_q, row_ready, has_room, send, ends_row, ends_round;
  logic word_valid, word_ready, freed_q;
  mark_t sent_q, mark;

  assign tile_ready_o = !in_tile_q;

  assign send       = in_tile_q && has_room && (row_ready || no_terms_i);
  assign ends_row   = word_q == WordBits'({32'(last_col_q) / Shape.drain_elements});
  assign ends_round = ends_row && (last_row_q || pe_q == PeBits'(Shape.pes - 1));

  always_ff @(posedge clk_i) begin
    if (!in_tile_q) begin
      rows_left_q <= tile_last_row_i;
      last_row_q  <= tile_last_row_i == 0;
      last_col_q  <= tile_last_col_i;
    end else if (send && ends_row) begin
      rows_left_q <= rows_left_q - 1'b1;
      last_row_q  <= rows_left_q == 1;
    end

    if (rst_i) begin
      {in_tile_q, word_q, pe_q, queue_row_q} <= '0;
    end else begin
      in_tile_q <= in_tile_q ? !(send && ends_row && last_row_q) : tile_valid_i;
      if (send) word_q <= ends_row ? '0 : word_q + 1'b1;
      if (send && ends_row) pe_q <= ends_round ? '0 : pe_q + 1'b1;
      if (send && ends_round) begin
        queue_row_q <= queue_row_q == QueueBits'((Shape.drain_rows - 1) * RowWords) ? '0 :
                       queue_row_q + QueueBits'(RowWords);
      end
    end

    slot_valid_o  <= !rst_i && send;
    slot_pe_o     <= pe_q;
    slot_addr_o   <= queue_row_q + QueueBits'(word_q);
    sent_q        <= '{ends_row: ends_row, in_last_row: last_row_q, last_col: last_col_q};
    row_drained_o <= !rst_i && send && ends_round;
    freed_q       <= !rst_i && word_valid && word_ready;
  end

  gg_tokens #(
    .Total  (Shape.drain_rows),
    .Initial(0)
  ) u_readable_rows (
    .clk_i,
    .rst_i,
    .take_i(send && ends_round && !no_terms_i),
    .give_i(row_readable_i),
    .any_o (row_ready)
  );

  gg_tokens #(
    .Total(Shape.drain_depth)
  ) u_room (
    .clk_i,
    .rst_i,
    .take_i(send),
    .give_i(freed_q),
    .any_o (has_room)
  );

  // ---- What the slots bring back ----

  logic [DrainBits-1:0] word;
  logic [$bits(sums_o)-1:0] slice;
  logic slice_valid, slice_ready, slice_ends_row;
  logic unused_mark_ready, unused_mark_valid, unused_word_ready;

  gg_fifo #(
    .Width ($bits(mark_t)),
    .Depth (Shape.drain_depth),
    .Fabric(Shape.fabric)
  ) u_marks (
    .clk_i,
    .rst_i,
    .in_valid_i (slot_valid_o),
    .in_ready_o (unused_mark_ready),
    .in_data_i  (sent_q),
    .out_valid_o(unused_mark_valid),
    .out_ready_i(word_valid && word_ready),
    .out_data_o (mark)
  );

  gg_fifo #(
    .Width (DrainBits),
    .Depth (Shape.drain_depth),
    .Fabric(Shape.fabric)
  ) u_words (
    .clk_i,
    .rst_i,
    .in_valid_i (drain_valid_i),
    .in_ready_o (unused_word_ready),
    .in_data_i  (no_terms_i ? {Shape.drain_elements{Arith.identity[AccBits-1:0]}} : drain_i),
    .out_valid_o(word_valid),
    .out_ready_i(word_ready),
    .out_data_o (word)
  );

  gg_slicer #(
    .Width ($bits(slice)),
    .Slices(Slices)
  ) u_slicer (
    .clk_i,
    .rst_i,
    .in_valid_i     (word_valid),
    .in_ready_o     (word_ready),
    .in_data_i      (word),
    .in_ends_row_i  (mark.ends_row),
    .in_last_slice_i(SliceBits'({32'(mark.last_col) / Shape.store_elements})),
    .out_valid_o    (slice_valid),
    .out_ready_i    (slice_ready),
    .out_data_o     (slice),
    .out_ends_row_o (slice_ends_row)
  );

  gg_skid #(
    .Width($bits(slice) + $bits(mark_t))
  ) u_sums (
    .clk_i,
    .rst_i,
    .in_valid_i (slice_valid),
    .in_ready_o (slice_ready),
    .in_data_i  ({slice, slice_ends_row, slice_ends_row && mark.in_last_row, mark.last_col}),
    .out_valid_o(valid_o),
    .out_ready_i(ready_i),
    .out_data_o ({sums_o, ends_row_o, ends_tile_o, last_col_o})
  );
endmodule
