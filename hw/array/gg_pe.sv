// One processing element: it takes its element of A off the chain, multiplies it with each word of
// B, and keeps the sums of its rows. Finished sums wait in a queue for their slot on the drain
// chain. Everything moves one PE a cycle and nothing here can stall or needs a reset.
//
// Each field of the control word arrives in the cycle in which it is used (see gg_array), so a PE
// holds no delay line. Its position is a port, so that all PEs are one module.
module gg_pe #(
  parameter  gg_pkg::shape_t        Shape     = gg_pkg::DefaultShape,
  parameter  gg_format_pkg::arith_t Arith     = gg_format_pkg::DefaultArith,
  parameter  type                   control_t = gg_pkg::default_control_t,
  localparam int unsigned           PeBits    = gg_pkg::index_bits(Shape.pes),
  localparam int unsigned           ABits     = gg_lane_pkg::a_chain_bits(Arith),
  localparam int unsigned           BBits     = Shape.lanes * gg_lane_pkg::b_chain_bits(Arith),
  localparam int unsigned           SumBits   = Shape.lanes * Arith.acc.bits,
  localparam int unsigned           Banks     = Shape.drain_elements / Shape.lanes
) (
  input  logic                                clk_i,
  input  logic [PeBits-1:0]                   position_i,
  input  control_t                            control_i,
  output control_t                            control_o,
  input  logic [Shape.a_width-1:0][ABits-1:0] a_i,
  output logic [Shape.a_width-1:0][ABits-1:0] a_o,
  input  logic [BBits-1:0]                    b_i,
  output logic [BBits-1:0]                    b_o,
  input  logic [Banks-1:0][SumBits-1:0]       drain_i,
  output logic [Banks-1:0][SumBits-1:0]       drain_o
);
  localparam int unsigned SumWords = Shape.inner_n * Shape.inner_m;
  localparam int unsigned QueueWords = Shape.drain_rows * Shape.drain_words;
  localparam int unsigned SumAddrBits = gg_pkg::index_bits(SumWords);
  localparam int unsigned QueueAddrBits = gg_pkg::index_bits(QueueWords);
  localparam int unsigned GroupBits = gg_pkg::index_bits(Shape.pes / Shape.a_width);
  localparam logic [Arith.acc.bits-1:0] Identity = Arith.identity[Arith.acc.bits-1:0];

  // ---- The tap. A beat of A turns by one element per hop, so this PE's is always the lowest. ----

  logic [Shape.a_width-1:0][ABits-1:0] a_q;
  logic [ABits-1:0] staged_q, current_q;
  logic my_beat;

  assign my_beat = control_o.send_a &&
      control_o.a_group == GroupBits'({32'(position_i) / Shape.a_width});
  assign a_o = $bits(a_q)'({a_q, a_q} >> ABits);

  always_ff @(posedge clk_i) begin
    control_o <= control_i;
    a_q       <= a_i;
    b_o       <= b_i;
    if (my_beat) staged_q <= a_q[0];
    if (control_o.new_row) current_q <= staged_q;
  end

  // ---- Compute ----

  // A block RAM of 512 x 36 that spills into the next lane needs wires to two multipliers, which a
  // full chip may put far apart. So each lane has its own, where that takes no more blocks.
  localparam bit RamPerLane = SumWords > 64 && SumWords <= 512 &&
      Shape.lanes * gg_pkg::ceil_div(Arith.acc.bits, 36) == gg_pkg::ceil_div(SumBits, 36);
  localparam int unsigned SumRams = RamPerLane ? Shape.lanes : 1;
  localparam int unsigned SumRamBits = SumBits / SumRams;

  logic [SumBits-1:0] fetched, old_sums_q, new_sums;

  for (genvar r = 0; r < SumRams; r++) begin : g_sums
    gg_ram #(
      .Width (SumRamBits),
      .Depth (SumWords),
      .Fabric(Shape.fabric)
    ) u_ram (
      .clk_i,
      .write_i     (control_o.keep),
      .write_addr_i(control_o.write_addr[SumAddrBits-1:0]),
      .write_data_i(new_sums[r*SumRamBits+:SumRamBits]),
      .read_i      (1'b1),
      .read_addr_i (control_o.read_addr),
      .read_data_o (fetched[r*SumRamBits+:SumRamBits])
    );
  end

  always_ff @(posedge clk_i) old_sums_q <= control_o.first ? {Shape.lanes{Identity}} : fetched;

  gg_lanes #(
    .Arith(Arith),
    .Lanes(Shape.lanes)
  ) u_lanes (
    .clk_i,
    .a_i   (current_q),
    .b_i   (b_o),
    .live_i(control_o.live),
    .acc_i (old_sums_q),
    .acc_o (new_sums)
  );

  // ---- Drain ----

  logic [Banks-1:0][SumBits-1:0] queued;
  logic my_slot, my_slot_q;

  assign my_slot = control_o.slot_pe == position_i;

  for (genvar b = 0; b < Banks; b++) begin : g_queue
    gg_ram #(
      .Width (SumBits),
      .Depth (QueueWords),
      .Fabric(Shape.fabric)
    ) u_ram (
      .clk_i,
      .write_i     (control_o.enqueue[b]),
      .write_addr_i(control_o.write_addr[QueueAddrBits-1:0]),
      .write_data_i(new_sums),
      .read_i      (my_slot),
      .read_addr_i (control_o.slot_addr),
      .read_data_o (queued[b])
    );
  end

  always_ff @(posedge clk_i) begin
    my_slot_q <= my_slot;
    drain_o   <= my_slot_q ? queued : drain_i;
  end
endmodule
