// One channel of the window engine: the weighted sum of a window's taps, or their maximum.
// The product is made of additions, so that it takes none of the DSP blocks that the array needs.
module gg_window_lane #(
  parameter bit SignedValues  = 1'b1,
  parameter bit SignedWeights = 1'b1
) (
  input  logic                              clk_i,
  input  logic                              forgets_maximum_i,  // with value_i
  input  logic [7:0]                        value_i,
  input  logic [7:0]                        weight_i,
  input  logic                              forgets_sum_i,      // four cycles after it
  output logic [gg_window_pkg::SumBits-1:0] sum_o               // five cycles after it
);
  logic signed [8:0] value, value_q;
  logic [7:0] weight_q;
  logic [3:0][10:0] quarters_q;  // the value times two bits of the weight
  logic [1:0][12:0] halves_q;
  logic signed [16:0] product_q;

  assign value = {SignedValues && value_i[7], value_i};

  always_ff @(posedge clk_i) begin
    if (forgets_maximum_i || value > value_q) value_q <= value;
    weight_q <= weight_i;
  end

  for (genvar i = 0; i < 4; i++) begin : g_quarter
    logic [10:0] once, twice;

    assign once  = weight_q[2*i] ? 11'(value_q) : '0;
    assign twice = weight_q[2*i+1] ? 11'(value_q) << 1 : '0;

    always_ff @(posedge clk_i) begin
      quarters_q[i] <= SignedWeights && i == 3 ? once - twice : once + twice;
    end
  end

  for (genvar i = 0; i < 2; i++) begin : g_half
    always_ff @(posedge clk_i) begin
      halves_q[i] <= 13'(signed'(quarters_q[2*i])) + {quarters_q[2*i+1], 2'b0};
    end
  end

  // The lowest bits have only been delayed, and would otherwise end in a shift register.
  gg_fast_delay #(.Width(17)) u_product (
    .clk_i, .data_i(17'(signed'(halves_q[0])) + {halves_q[1], 4'b0}), .data_o(product_q)
  );

  always_ff @(posedge clk_i) sum_o <= $bits(sum_o)'(product_q) + (forgets_sum_i ? '0 : sum_o);
endmodule
