// Multiplies a pitch by a few small factors, by counting up to the largest. It starts when reset is
// released. The factors of a convolution are rarely above 3, so this is as quick as a multiplier.
module gg_multiples #(
  parameter int unsigned Count = 3
) (
  input  logic                   clk_i,
  input  logic                   rst_i,
  input  logic [31:0]            pitch_i,
  input  logic [Count-1:0][7:0]  factors_i,
  output logic [Count-1:0][39:0] products_o,
  output logic                   done_o
);
  logic [39:0] sum_q;
  logic [7:0] count_q;
  logic [Count-1:0] found_q;

  assign done_o = &found_q;

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      {sum_q, count_q, found_q} <= '0;
    end else if (!done_o) begin
      sum_q   <= sum_q + 40'(pitch_i);
      count_q <= count_q + 1'b1;
      for (int i = 0; i < Count; i++) begin
        if (!found_q[i]) products_o[i] <= sum_q;
        if (count_q == factors_i[i]) found_q[i] <= 1'b1;
      end
    end
  end
endmodule
