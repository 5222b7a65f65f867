// Holds the rows of B for the next few steps, since the sequencer replays each for every row of a
// PE. Each step comes with its place in the sum. Lanes past M are zeroed, because neighbouring
// lanes may share a multiplier, through which a four-state simulator would spread their X.
module gg_row_buffer #(
  parameter  gg_pkg::shape_t Shape     = gg_pkg::DefaultShape,
  parameter  int unsigned    GroupBits = 8,
  parameter  int unsigned    KWidth    = 1,
  localparam int unsigned    WordBits  = gg_pkg::index_bits(Shape.inner_m)
) (
  input  logic                                    clk_i,
  input  logic                                    rst_i,
  input  logic [31:0]                             last_k_i,
  input  logic [31:0]                             m_i,

  input  logic                                    in_valid_i,
  output logic                                    in_ready_o,
  input  logic [Shape.b_width-1:0][GroupBits-1:0] in_data_i,
  input  logic                                    in_ends_step_i,

  output logic                                    step_valid_o,
  input  logic                                    step_ready_i,  // only if valid; frees its row
  output logic [WordBits-1:0]                     step_last_word_o,
  output logic                                    step_first_o,
  output logic                                    step_last_o,
  output logic [KWidth-1:0]                       step_live_o,

  input  logic [WordBits-1:0]                     word_i,
  output logic [Shape.lanes-1:0][GroupBits-1:0]   data_o         // two cycles after word_i
);
  // Four, so that even the shortest steps hide a row's way through the buffer.
  localparam int unsigned Slots = 4;
  localparam int unsigned Depth = Slots * Shape.inner_m;
  localparam int unsigned AddrBits = $clog2(Depth);
  localparam int unsigned Banks = Shape.lanes / Shape.b_width;
  localparam int unsigned BankBits = gg_pkg::index_bits(Banks);

  typedef struct packed {
    logic [WordBits-1:0] last_word;
    logic                first;
    logic                last;
    logic                at_edge;  // its tile holds the last column of C
  } step_t;

  logic [$clog2(Slots)-1:0] write_slot_q, read_slot_q;
  logic [WordBits-1:0] write_word_q;
  logic [BankBits-1:0] write_bank_q;
  logic [31:0] last_m_q;
  logic [KWidth-1:0] tail_live_q;
  logic [Shape.lanes-1:0][GroupBits-1:0] fetched;
  logic write, filled, freed_q, queued_valid, queued_ready, step_at_edge, fetched_edge_q;
  logic unused_ready, unused_first_tile;
  step_t filling, queued;

  assign write             = in_valid_i && in_ready_o;
  assign filled            = write && in_ends_step_i;
  assign filling.last_word = write_word_q;
  assign step_live_o       = step_last_o ? tail_live_q : '1;

  gg_countdown #(
    .Stride(KWidth)
  ) u_steps_left (
    .clk_i,
    .rst_i,
    .last_i (last_k_i),
    .next_i (filled),
    .first_o(filling.first),
    .last_o (filling.last)
  );

  gg_countdown #(
    .Stride(Shape.lanes * Shape.inner_m)
  ) u_tiles_left (
    .clk_i,
    .rst_i,
    .last_i (last_m_q),
    .next_i (filled && filling.last),
    .first_o(unused_first_tile),
    .last_o (filling.at_edge)
  );

  for (genvar k = 0; k < KWidth; k++) begin : g_k
    always_ff @(posedge clk_i) tail_live_q[k] <= last_k_i % KWidth + 1 > k;
  end

  for (genvar lane = 0; lane < Shape.lanes; lane++) begin : g_lane
    logic past_m;

    assign past_m = fetched_edge_q && last_m_q % Shape.lanes + 1 <= lane;
    always_ff @(posedge clk_i) data_o[lane] <= past_m ? '0 : fetched[lane];
  end

  always_ff @(posedge clk_i) begin
    last_m_q       <= m_i - 1;
    fetched_edge_q <= step_at_edge && word_i == step_last_word_o;

    if (rst_i || filled) begin
      {write_word_q, write_bank_q} <= '0;
    end else if (write && write_bank_q == BankBits'(Banks - 1)) begin
      write_word_q <= write_word_q + 1'b1;
      write_bank_q <= '0;
    end else if (write) begin
      write_bank_q <= write_bank_q + 1'b1;
    end

    freed_q <= !rst_i && step_ready_i;
    if (rst_i) begin
      {write_slot_q, read_slot_q} <= '0;
    end else begin
      if (filled) write_slot_q <= write_slot_q + 1'b1;
      if (step_ready_i) read_slot_q <= read_slot_q + 1'b1;
    end
  end

  for (genvar b = 0; b < Banks; b++) begin : g_bank
    gg_ram #(
      .Width ($bits(in_data_i)),
      .Depth (Depth),
      .Fabric(Shape.fabric)
    ) u_ram (
      .clk_i,
      .write_i     (write && write_bank_q == BankBits'(b)),
      .write_addr_i(AddrBits'({write_word_q, write_slot_q})),
      .write_data_i(in_data_i),
      .read_i      (1'b1),
      .read_addr_i (AddrBits'({word_i, read_slot_q})),
      .read_data_o (fetched[b*Shape.b_width+:Shape.b_width])
    );
  end

  gg_tokens #(
    .Total(Slots)
  ) u_free_slots (
    .clk_i,
    .rst_i,
    .take_i(filled),
    .give_i(freed_q),
    .any_o (in_ready_o)
  );

  gg_fifo #(
    .Width ($bits(step_t)),
    .Depth (Slots),
    .Fabric(Shape.fabric)
  ) u_filled (
    .clk_i,
    .rst_i,
    .in_valid_i (filled),
    .in_ready_o (unused_ready),
    .in_data_i  (filling),
    .out_valid_o(queued_valid),
    .out_ready_i(queued_ready),
    .out_data_o (queued)
  );

  gg_skid #(
    .Width($bits(step_t))
  ) u_steps (
    .clk_i,
    .rst_i,
    .in_valid_i (queued_valid),
    .in_ready_o (queued_ready),
    .in_data_i  (queued),
    .out_valid_o(step_valid_o),
    .out_ready_i(step_ready_i),
    .out_data_o ({step_last_word_o, step_first_o, step_last_o, step_at_edge})
  );
endmodule
