// Credits that are taken one at a time.
module gg_tokens #(
  parameter int unsigned Total   = 4,
  parameter int unsigned Initial = Total
) (
  input  logic clk_i,
  input  logic rst_i,
  input  logic take_i,
  input  logic give_i,
  output logic any_o
);
  logic [$clog2(Total+1)-1:0] unused_count;

  gg_credits #(
    .Total  (Total),
    .Initial(Initial)
  ) u_credits (
    .clk_i,
    .rst_i,
    .take_i,
    .extra_i(1'b0),
    .give_i,
    .count_o(unused_count),
    .any_o
  );
endmodule
