// Counts what may be used: free room or finished work. Credits come back one at a time.
// The user never takes more than `count_o`, nor gives back more than makes Total.
module gg_credits #(
  parameter  int unsigned Total     = 4,
  parameter  int unsigned Initial   = Total,
  parameter  int unsigned TakeBits  = 1,
  localparam int unsigned CountBits = $clog2(Total + 1)
) (
  input  logic                 clk_i,
  input  logic                 rst_i,
  input  logic                 take_i,
  input  logic [TakeBits-1:0]  extra_i,  // a take uses 1 + extra_i credits
  input  logic                 give_i,
  output logic [CountBits-1:0] count_o,
  output logic                 any_o     // count_o != 0, from a register
);
  logic [CountBits-1:0] kept, spent;

  // Both outcomes are ready before take_i, which is late, chooses one.
  assign kept  = count_o + CountBits'(give_i);
  assign spent = count_o + ~CountBits'(extra_i) + CountBits'(give_i);

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      count_o <= CountBits'(Initial);
      any_o   <= Initial != 0;
    end else begin
      count_o <= take_i ? spent : kept;
      any_o   <= give_i || (take_i ? count_o != CountBits'(extra_i) + 1'b1 : any_o);
    end
  end

`ifndef SYNTHESIS
  bit was_reset_q;  // two-state, so that it starts at 0
  int taken;

  assign taken = take_i ? int'(extra_i) + 1 : 0;

  always_ff @(posedge clk_i) begin
    was_reset_q <= was_reset_q || rst_i;
    if (was_reset_q && !rst_i) begin
      not_overdrawn : assert (taken <= int'(count_o))
      else $error("more credits are taken than exist");
      not_made_up : assert (int'(count_o) - taken + int'(give_i) <= int'(Total))
      else $error("more credits come back than were taken");
    end
  end
`endif
endmodule
