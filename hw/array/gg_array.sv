// The chain of PEs. A, B, the control word and the drain all run the same way at one PE a cycle,
// so every PE sees what the head saw, only later. The control word's fields are therefore delayed
// once, here, to the cycle in which a PE uses them.
module gg_array #(
  parameter  gg_pkg::shape_t        Shape     = gg_pkg::DefaultShape,
  parameter  gg_format_pkg::arith_t Arith     = gg_format_pkg::DefaultArith,
  parameter  int unsigned           Pes       = Shape.pes,  // `gemmgen synth` maps one PE alone
  localparam int unsigned           KWidth    = Arith.k_width,
  localparam int unsigned           AInBits   = Shape.a_width * gg_format_pkg::a_group_bits(Arith),
  localparam int unsigned           BInBits   = Shape.lanes * gg_format_pkg::b_group_bits(Arith),
  localparam int unsigned           DrainBits = Shape.drain_elements * Arith.acc.bits,
  localparam int unsigned           Banks     = Shape.drain_elements / Shape.lanes,
  localparam int unsigned           PeBits    = gg_pkg::index_bits(Shape.pes),
  localparam int unsigned           GroupBits = gg_pkg::index_bits(Shape.pes / Shape.a_width),
  localparam int unsigned           SumBits   = gg_pkg::index_bits(Shape.inner_n * Shape.inner_m),
  localparam int unsigned           QueueSize = Shape.drain_rows * Shape.drain_words,
  localparam int unsigned           QueueBits = gg_pkg::index_bits(QueueSize)
) (
  input  logic                 clk_i,
  input  logic                 rst_i,

  // From the sequencer. A's data comes one cycle before these, B's one cycle after.
  input  logic                 send_a_i,
  input  logic [GroupBits-1:0] a_group_i,
  input  logic                 new_row_i,
  input  logic                 first_i,
  input  logic [KWidth-1:0]    live_i,
  input  logic [SumBits-1:0]   sum_addr_i,
  input  logic                 keep_i,
  input  logic [Banks-1:0]     enqueue_i,
  input  logic [QueueBits-1:0] queue_addr_i,
  input  logic                 row_queued_i,
  input  logic [AInBits-1:0]   a_i,
  input  logic [BInBits-1:0]   b_i,

  // To and from the drain.
  output logic                 row_readable_o,  // a slot for the row may follow in two cycles
  input  logic                 slot_valid_i,
  input  logic [PeBits-1:0]    slot_pe_i,
  input  logic [QueueBits-1:0] slot_addr_i,
  output logic                 drain_valid_o,
  output logic [DrainBits-1:0] drain_o
);
  localparam int unsigned Latency = Arith.map_latency + Arith.reduce_latency;
  localparam int unsigned ABits = Shape.a_width * gg_lane_pkg::a_chain_bits(Arith);
  localparam int unsigned BBits = Shape.lanes * gg_lane_pkg::b_chain_bits(Arith);

  // The drain queue is never deeper than the sums, so one write address serves both.
  typedef struct packed {
    logic                 send_a;
    logic [GroupBits-1:0] a_group;
    logic                 new_row;
    logic [KWidth-1:0]    live;
    logic [SumBits-1:0]   read_addr;
    logic                 first;
    logic                 keep;
    logic [Banks-1:0]     enqueue;
    logic [SumBits-1:0]   write_addr;
    logic [PeBits-1:0]    slot_pe;
    logic [QueueBits-1:0] slot_addr;
  } control_t;

  control_t head;
  logic [AInBits-1:0] a_q;
  logic [ABits-1:0] a_head;
  logic [BBits-1:0] b_head;
  logic [KWidth-1:0] live_q;

  always_ff @(posedge clk_i) {a_q, live_q} <= {a_i, live_i};

  gg_prepare #(
    .Arith (Arith),
    .IsB   (1'b0),
    .Groups(Shape.a_width)
  ) u_prepare_a (
    .clk_i,
    .live_i    ({KWidth{1'b1}}),
    .groups_i  (a_q),
    .operands_o(a_head)
  );

  gg_prepare #(
    .Arith (Arith),
    .IsB   (1'b1),
    .Groups(Shape.lanes)
  ) u_prepare_b (
    .clk_i,
    .live_i    (live_q),
    .groups_i  (b_i),
    .operands_o(b_head)
  );

  gg_delay #(
    .Width (2 + GroupBits + KWidth),
    .Cycles(gg_lane_pkg::prepare_latency(Arith))
  ) u_to_operands (
    .clk_i,
    .data_i({send_a_i, a_group_i, new_row_i, live_q}),
    .data_o({head.send_a, head.a_group, head.new_row, head.live})
  );

  assign head.slot_pe   = slot_pe_i;
  assign head.slot_addr = slot_addr_i;

  gg_delay #(
    .Width (SumBits),
    .Cycles(Arith.map_latency - 1)
  ) u_to_read (
    .clk_i,
    .data_i(sum_addr_i),
    .data_o(head.read_addr)
  );

  gg_delay #(
    .Width (1),
    .Cycles(Arith.map_latency)
  ) u_to_first (
    .clk_i,
    .data_i(first_i),
    .data_o(head.first)
  );

  gg_delay #(
    .Width (1 + Banks + SumBits),
    .Cycles(Latency + 1)
  ) u_to_write (
    .clk_i,
    .data_i({keep_i, enqueue_i, keep_i ? sum_addr_i : SumBits'(queue_addr_i)}),
    .data_o({head.keep, head.enqueue, head.write_addr})
  );

  gg_pulse_delay #(
    .Cycles(Latency)
  ) u_to_readable (
    .clk_i,
    .rst_i,
    .pulse_i(row_queued_i),
    .pulse_o(row_readable_o)
  );

  // Only this bit of the chain is reset. What else a reset leaves in it runs out ahead of the
  // next job's words and touches nothing that they do not write first.
  gg_pulse_delay #(
    .Cycles(Pes + 2)
  ) u_to_tail (
    .clk_i,
    .rst_i,
    .pulse_i(slot_valid_i),
    .pulse_o(drain_valid_o)
  );

  for (genvar p = 0; p < Pes; p++) begin : g_pe
    control_t control_in, control;
    logic [ABits-1:0] a_in, a;
    logic [BBits-1:0] b_in, b;
    logic [DrainBits-1:0] drain_in, drain;

    if (p == 0) begin : g_head
      assign control_in = head;
      assign a_in       = a_head;
      assign b_in       = b_head;
      assign drain_in   = DrainBits'(0);
    end else begin : g_link
      assign control_in = g_pe[p-1].control;
      assign a_in       = g_pe[p-1].a;
      assign b_in       = g_pe[p-1].b;
      assign drain_in   = g_pe[p-1].drain;
    end

    gg_pe #(
      .Shape    (Shape),
      .Arith    (Arith),
      .control_t(control_t)
    ) u_pe (
      .clk_i,
      .position_i(PeBits'(p)),
      .control_i (control_in),
      .control_o (control),
      .a_i       (a_in),
      .a_o       (a),
      .b_i       (b_in),
      .b_o       (b),
      .drain_i   (drain_in),
      .drain_o   (drain)
    );
  end

  logic [$bits(control_t)+ABits+BBits-1:0] unused_tail;
  assign unused_tail = {g_pe[Pes-1].control, g_pe[Pes-1].a, g_pe[Pes-1].b};
  assign drain_o     = g_pe[Pes-1].drain;
endmodule
