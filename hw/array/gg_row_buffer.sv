// Holds the rows of B for the next few steps, since the sequencer replays each for every row of a
// PE. It also counts k: each step comes with its place in the sum, and values past K are zeroed.
module gg_row_buffer #(
  parameter  gg_pkg::shape_t Shape    = gg_pkg::DefaultShape,
  parameter  int unsigned    Bits     = 8,
  parameter  int unsigned    KWidth   = 1,
  localparam int unsigned    WordBits = gg_pkg::index_bits(Shape.inner_m)
) (
  input  logic                                           clk_i,
  input  logic                                           rst_i,
  input  logic [31:0]                                    last_k_i,

  input  logic                                           in_valid_i,
  output logic                                           in_ready_o,
  input  logic [Shape.b_width-1:0][KWidth-1:0][Bits-1:0] in_data_i,
  input  logic                                           in_ends_step_i,

  output logic                                           step_valid_o,
  input  logic                                           step_ready_i,  // frees its row
  output logic [WordBits-1:0]                            step_last_word_o,
  output logic                                           step_first_o,
  output logic                                           step_last_o,
  output logic [KWidth-1:0]                              step_live_o,

  input  logic [WordBits-1:0]                            word_i,
  output logic [Shape.lanes*KWidth*Bits-1:0]             data_o         // two cycles after word_i
);
  // Four, so that even the shortest steps hide a row's way through the buffer.
  localparam int unsigned Slots = 4;
  localparam int unsigned Depth = Slots * Shape.inner_m;
  localparam int unsigned AddrBits = $clog2(Depth);
  localparam int unsigned Banks = Shape.lanes / Shape.b_width;
  localparam int unsigned BankBits = gg_pkg::index_bits(Banks);

  typedef logic [Shape.b_width-1:0][KWidth-1:0][Bits-1:0] beat_t;
  typedef struct packed {
    logic [WordBits-1:0] last_word;
    logic                first;
    logic                last;
  } step_t;

  logic [$clog2(Slots)-1:0] write_slot_q, read_slot_q;
  logic [WordBits-1:0] write_word_q;
  logic [BankBits-1:0] write_bank_q;
  logic [31:0] steps_left_q;
  logic [KWidth-1:0] tail_live_q;
  logic write, filled, first_q, last_q, freed_q, queued_valid, queued_ready, unused_ready;
  beat_t masked;
  beat_t [Banks-1:0] fetched;
  step_t queued;

  assign write       = in_valid_i && in_ready_o;
  assign filled      = write && in_ends_step_i;
  assign step_live_o = step_last_o ? tail_live_q : '1;

  for (genvar k = 0; k < KWidth; k++) begin : g_k
    always_ff @(posedge clk_i) tail_live_q[k] <= last_k_i % KWidth + 1 > k;
    for (genvar i = 0; i < Shape.b_width; i++) begin : g_column
      assign masked[i][k] = k > 0 && last_q && !tail_live_q[k] ? '0 : in_data_i[i][k];
    end
  end

  always_ff @(posedge clk_i) begin
    if (rst_i || (filled && last_q)) begin
      steps_left_q <= last_k_i / KWidth;
      first_q      <= 1'b1;
      last_q       <= last_k_i / KWidth == 0;
    end else if (filled) begin
      steps_left_q <= steps_left_q - 1;
      first_q      <= 1'b0;
      last_q       <= steps_left_q == 1;
    end

    if (rst_i || filled) begin
      {write_word_q, write_bank_q} <= '0;
    end else if (write && write_bank_q == BankBits'(Banks - 1)) begin
      write_word_q <= write_word_q + 1'b1;
      write_bank_q <= '0;
    end else if (write) begin
      write_bank_q <= write_bank_q + 1'b1;
    end

    freed_q <= !rst_i && step_valid_o && step_ready_i;
    if (rst_i) begin
      {write_slot_q, read_slot_q} <= '0;
    end else begin
      if (filled) write_slot_q <= write_slot_q + 1'b1;
      if (step_valid_o && step_ready_i) read_slot_q <= read_slot_q + 1'b1;
    end

    data_o <= fetched;
  end

  for (genvar b = 0; b < Banks; b++) begin : g_bank
    gg_ram #(
      .Width($bits(beat_t)),
      .Depth(Depth)
    ) u_ram (
      .clk_i,
      .write_i     (write && write_bank_q == BankBits'(b)),
      .write_addr_i(AddrBits'({write_word_q, write_slot_q})),
      .write_data_i(masked),
      .read_i      (1'b1),
      .read_addr_i (AddrBits'({word_i, read_slot_q})),
      .read_data_o (fetched[b])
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
    .Width($bits(step_t)),
    .Depth(Slots)
  ) u_filled (
    .clk_i,
    .rst_i,
    .in_valid_i (filled),
    .in_ready_o (unused_ready),
    .in_data_i  ({write_word_q, first_q, last_q}),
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
    .out_data_o ({step_last_word_o, step_first_o, step_last_o})
  );
endmodule
