// For any user that keeps gg_credits' contract, the count is exact and `any_o` says it is not 0.
module gg_credits_proof #(
  parameter int unsigned Total    = 12,
  parameter int unsigned Initial  = 12,
  parameter int unsigned TakeBits = 2
) (
  input logic                clk_i,
  input logic                rst_i,
  input logic                take_i,
  input logic [TakeBits-1:0] extra_i,
  input logic                give_i
);
  logic [$clog2(Total+1)-1:0] count_o;
  logic any_o;
  int credits, taken;

  gg_credits #(.Total(Total), .Initial(Initial), .TakeBits(TakeBits)) u_credits (
    .clk_i, .rst_i, .take_i, .extra_i, .give_i, .count_o, .any_o
  );

  assign taken = take_i ? int'(extra_i) + 1 : 0;

  always_ff @(posedge clk_i) begin
    credits <= rst_i ? Initial : credits - taken + int'(give_i);
  end

  always_comb begin
    if (u_credits.was_reset_q) begin
      assume (taken <= int'(count_o));
      assume (int'(count_o) - taken + int'(give_i) <= Total);

      exact : assert (int'(count_o) == credits);
      bounded : assert (credits >= 0 && credits <= Total);
      any_left : assert (any_o == (credits != 0));
    end
  end
endmodule
