// The whole product of two integers that are too wide for one DSP block, the second signed. It
// takes two cycles, and one more for each pair of pieces.
//
// Both factors are cut into pieces of 17 bits. One chain of DSP blocks adds up their products,
// lightest first. Where the weight rises, the sum's low 17 bits are final and the rest is shifted
// down, which the cascade between two blocks does for free. So no adder lies in the fabric, and a
// register follows every multiplier and every addition.
module gg_wide_mul #(
  parameter int unsigned ABits   = 32,
  parameter bit          ASigned = 1'b1
) (
  input  logic              clk_i,
  input  logic [ABits-1:0]  a_i,
  input  logic [31:0]       b_i,
  output logic [ABits+31:0] product_o
);
  localparam int unsigned Stride = 17;
  localparam int unsigned APieces = (ABits - 32'(ASigned) + Stride - 1) / Stride;
  localparam int unsigned Blocks = 2 * APieces;

  for (genvar n = 0; n < Blocks; n++) begin : g_block
    localparam int unsigned I = n / 2, J = n % 2;
    localparam int unsigned Low = (I + J) * Stride;
    localparam int unsigned AKept = I == APieces - 1 ? ABits - I * Stride : Stride;
    localparam int unsigned BKept = J == 1 ? 32 - Stride : Stride;
    // A DSP's ports are signed, but only a factor's top piece has a sign. The others gain a zero.
    localparam int unsigned APort = AKept + 32'(I != APieces - 1 || !ASigned);
    localparam int unsigned BPort = BKept + 32'(J != 1);

    logic [AKept-1:0] a_piece;
    logic [BKept-1:0] b_piece;
    logic signed [47:0] carried, sum;

    gg_delay #(.Width(AKept + BKept), .Cycles(n)) u_skew (
      .clk_i, .data_i({a_i[I*Stride+:AKept], b_i[J*Stride+:BKept]}), .data_o({a_piece, b_piece})
    );

    if (n == 0) begin : g_first
      assign carried = '0;
    end else begin : g_next
      assign carried = g_block[n-1].sum >>> (J * Stride);
    end

    gg_dsp #(.WideBits(APort), .NarrowBits(BPort)) u_dsp (
      .clk_i, .wide_i(APort'(a_piece)), .narrow_i(BPort'(b_piece)), .sum_i(carried), .sum_o(sum)
    );

    if (n == Blocks - 1) begin : g_top
      logic unused_sign_bits;
      assign unused_sign_bits = ^sum;
      assign product_o[ABits+31:Low] = sum[ABits+31-Low:0];
    end else if (J == 0) begin : g_final_bits
      gg_fast_delay #(.Width(Stride), .Cycles(Blocks - 1 - n)) u_wait (
        .clk_i, .data_i(sum[Stride-1:0]), .data_o(product_o[Low+:Stride])
      );
    end
  end
endmodule
