// Runs a long chain's PEs as instances of one separately built model (chain_model.cpp), cycle for
// cycle. The time and memory of verilating grow with every instance, even where instances share
// their code; this way the PE is verilated once.
module gg_chain_proxy #(
  parameter int unsigned Pes         = 1,
  parameter int unsigned ControlBits = 1,
  parameter int unsigned ABits       = 1,
  parameter int unsigned BBits       = 1,
  parameter int unsigned DrainBits   = 1
) (
  input logic                   clk_i,
  input logic [ControlBits-1:0] control_i,
  input logic [ABits-1:0]       a_i,
  input logic [BBits-1:0]       b_i
);
  import "DPI-C" function void gg_chain_open(int pes);
  import "DPI-C" function void gg_chain_clock(
    input  bit [ControlBits-1:0] control,
    input  bit [ABits-1:0]       a,
    input  bit [BBits-1:0]       b,
    output bit [DrainBits-1:0]   drain
  );

  logic [DrainBits-1:0] tail_q;

  initial gg_chain_open(Pes);

  always @(posedge clk_i) begin
    automatic bit [DrainBits-1:0] tail;
    gg_chain_clock(control_i, a_i, b_i, tail);
    tail_q <= tail;
  end
endmodule

// The control word is padded to the width that bench_build.py gives the model.
bind gg_array gg_chain_proxy #(
  .Pes(Pes), .ControlBits(128 + KWidth + Banks), .ABits(ABits), .BBits(BBits), .DrainBits(DrainBits)
) u_chain (
  .clk_i, .control_i(g_pe[0].control_in), .a_i(g_pe[0].a_in), .b_i(g_pe[0].b_in)
);

// What is left in each PE's place. Only the last one's drain_o is used.
module gg_pe #(
  parameter gg_pkg::shape_t        Shape     = gg_pkg::DefaultShape,
  parameter gg_format_pkg::arith_t Arith     = gg_format_pkg::DefaultArith,
  parameter type                   control_t = logic
) (
  input  logic                                           clk_i, position_i, control_i, a_i, b_i,
  input  logic                                           drain_i,
  output logic                                           control_o, a_o, b_o,
  output logic [Shape.drain_elements*Arith.acc.bits-1:0] drain_o
);
  assign {control_o, a_o, b_o} = '0;
  assign drain_o               = u_chain.tail_q;
endmodule
