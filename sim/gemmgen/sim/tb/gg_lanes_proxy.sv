// Stands in for gg_lanes in a large array, and steps a model of the real one (lanes_model.cpp).
// The time and memory of verilating grow with every instance, even where instances share their
// code; this way the arithmetic is verilated once. The cycles are the same, because acc_o comes
// straight from a register.
module gg_lanes #(
  parameter gg_format_pkg::arith_t Arith = gg_format_pkg::DefaultArith,
  parameter int unsigned           Lanes = 1
) (
  input  logic                                        clk_i,
  input  logic [Arith.k_width*Arith.a.bits-1:0]       a_i,
  input  logic [Lanes*Arith.k_width*Arith.b.bits-1:0] b_i,
  input  logic [Arith.k_width-1:0]                    live_i,
  input  logic [Lanes*Arith.acc.bits-1:0]             acc_i,
  output logic [Lanes*Arith.acc.bits-1:0]             acc_o
);
  import "DPI-C" function chandle gg_lanes_new();
  import "DPI-C" function void gg_lanes_clock(
    input  chandle                 model,
    input  bit [$bits(a_i)-1:0]    a,
    input  bit [$bits(b_i)-1:0]    b,
    input  bit [$bits(live_i):0]   live,  // one bit wider, so that it is always a vector
    input  bit [$bits(acc_i)-1:0]  old_sums,
    output bit [$bits(acc_o)-1:0]  new_sums
  );

  chandle model = gg_lanes_new();
  bit [$bits(acc_o)-1:0] sums;

  always @(posedge clk_i) begin
    gg_lanes_clock(model, a_i, b_i, {1'b0, live_i}, acc_i, sums);
    acc_o <= sums;
  end
endmodule
