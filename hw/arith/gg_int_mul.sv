// The low ProductBits of an integer product, in 2 cycles.
//
// b is cut into slices that fit the 18-bit port of a DSP. Their products are registered before
// they are summed, so that no path holds both a multiplier and a long carry chain.
module gg_int_mul
  import gg_format_pkg::*;
#(
  parameter int unsigned ABits       = 24,
  parameter int unsigned BBits       = 24,
  parameter bit          ASigned     = 1'b0,
  parameter bit          BSigned     = 1'b0,
  parameter int unsigned ProductBits = ABits + BBits  // at least as many as either operand has
) (
  input  logic                   clk_i,
  input  logic [ABits-1:0]       a_i,
  input  logic [BBits-1:0]       b_i,
  output logic [ProductBits-1:0] product_o
);
  localparam int unsigned Stride = 17;
  localparam int unsigned LeastDspBits = 9;
  localparam int unsigned Slices = (BBits - 32'(BSigned) + Stride - 1) / Stride;

  for (genvar i = 0; i < Slices; i++) begin : g_slice
    localparam int unsigned Low = i * Stride;
    localparam int unsigned SliceBits = i == Slices - 1 ? BBits - Low : Stride;
    localparam bit SliceSigned = BSigned && i == Slices - 1;
    localparam int unsigned Bits = smaller(ABits + SliceBits, ProductBits - Low);

    logic [SliceBits-1:0] slice;
    logic signed [Bits-1:0] x, y;
    logic [Bits-1:0] partial_q;
    logic [ProductBits-1:0] partial, sum;

    assign slice = b_i[Low+:SliceBits];
    assign x = ASigned ? Bits'($signed(a_i)) : Bits'(a_i);
    assign y = SliceSigned ? Bits'($signed(slice)) : Bits'(slice);

    // Vivado is told which products the resource estimate counts as DSP blocks.
    if (Bits >= LeastDspBits && ABits > 1 && SliceBits > 1) begin : g_dsp
      (* use_dsp = "yes" *) logic [Bits-1:0] product_q;
      always_ff @(posedge clk_i) product_q <= x * y;
      assign partial_q = product_q;
    end else begin : g_fabric
      always_ff @(posedge clk_i) partial_q <= x * y;
    end

    assign partial = ASigned || SliceSigned ? ProductBits'($signed(partial_q))
                                            : ProductBits'(partial_q);
    if (i == 0) begin : g_first
      assign sum = partial;
    end else begin : g_next
      assign sum = g_slice[i-1].sum + (partial << Low);
    end
  end

  always_ff @(posedge clk_i) product_o <= g_slice[Slices-1].sum;
endmodule
