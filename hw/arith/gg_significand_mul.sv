// The products a * b[lane] of unsigned significands, in 3 cycles. PerDsp lanes share a multiplier,
// with enough bits between their values for the products to come out side by side.
module gg_significand_mul
  import gg_format_pkg::*;
#(
  parameter  int unsigned ABits       = 8,
  parameter  int unsigned BBits       = 8,
  parameter  int unsigned Lanes       = 2,
  parameter  int unsigned PerDsp      = 1,
  localparam int unsigned ProductBits = ABits + BBits
) (
  input  logic                              clk_i,
  input  logic            [ABits-1:0]       a_i,
  input  logic [Lanes-1:0][BBits-1:0]       b_i,
  output logic [Lanes-1:0][ProductBits-1:0] products_o
);
  logic [ABits-1:0] a_q;
  always_ff @(posedge clk_i) a_q <= a_i;

  for (genvar first = 0; first < Lanes; first += PerDsp) begin : g_group
    localparam int unsigned Count = smaller(PerDsp, Lanes - first);
    localparam int unsigned SpreadBits = (Count - 1) * ProductBits + BBits;

    logic [SpreadBits-1:0] spread, spread_q;
    always_comb begin
      spread = '0;
      for (int i = 0; i < Count; i++) spread[i*ProductBits+:BBits] = b_i[first+i];
    end
    always_ff @(posedge clk_i) spread_q <= spread;

    // gg_int_mul cuts its second operand to fit a DSP's narrow port.
    if (SpreadBits > ABits) begin : g_wide_b
      gg_int_mul #(.ABits(SpreadBits), .BBits(ABits)) u_mul (
        .clk_i, .a_i(spread_q), .b_i(a_q), .product_o(products_o[first+:Count])
      );
    end else begin : g_wide_a
      gg_int_mul #(.ABits(ABits), .BBits(SpreadBits)) u_mul (
        .clk_i, .a_i(a_q), .b_i(spread_q), .product_o(products_o[first+:Count])
      );
    end
  end
endmodule
