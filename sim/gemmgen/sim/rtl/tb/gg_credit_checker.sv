// Fails if a user of gg_credits takes more than there is, or gives back more than it took.
// When the kernel hangs, it reports credits that started full and have run out.
module gg_credit_checker
  import gg_bench_pkg::*;
#(
  parameter int unsigned Total   = 1,
  parameter int unsigned Initial = 1
) (
  input logic clk_i,
  input logic rst_i,
  input int   count_i,
  input int   taken_i,
  input logic give_i
);
  int id = gg_name_checker($sformatf("%m"));

  always @(posedge clk_i) begin
    if (!rst_i && taken_i > count_i) gg_check_failed(id, CreditsOverdrawn, 0, 0);
    if (!rst_i && count_i - taken_i + int'(give_i) > Total) begin
      gg_check_failed(id, CreditsMadeUp, 0, 0);
    end
    if (Initial != 0 && verdict.hung && count_i == 0) gg_note_exhausted(id);
  end
endmodule
