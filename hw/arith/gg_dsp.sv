// One DSP block: sum_o = wide_i * narrow_i + sum_i, 3 cycles after the factors and 1 after sum_i.
//
// This is the pipelined multiply-add that Vivado infers (UG901): signed operands, registers on the
// inputs, the product and the sum, and no reset. A sum_i that comes from another gg_dsp takes the
// dedicated cascade between the two blocks.
(* use_dsp = "yes" *)
module gg_dsp #(
  parameter int unsigned WideBits   = 25,  // at most 25 on the 7 series, and 27 on UltraScale+
  parameter int unsigned NarrowBits = 18
) (
  input  logic                         clk_i,
  input  logic signed [WideBits-1:0]   wide_i,
  input  logic signed [NarrowBits-1:0] narrow_i,
  input  logic signed [47:0]           sum_i,
  output logic signed [47:0]           sum_o
);
  localparam int unsigned ProductBits = WideBits + NarrowBits;

  logic signed [WideBits-1:0] wide_q;
  logic signed [NarrowBits-1:0] narrow_q;
  logic signed [ProductBits-1:0] product_q;

  always_ff @(posedge clk_i) begin
    wide_q    <= wide_i;
    narrow_q  <= narrow_i;
    product_q <= wide_q * narrow_q;
    sum_o     <= 48'(product_q) + sum_i;
  end
endmodule
