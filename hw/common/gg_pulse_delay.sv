// Delays a pulse by a fixed number of cycles. Unlike gg_delay, a reset forgets those under way.
module gg_pulse_delay #(
  parameter int unsigned Cycles = 1
) (
  input  logic clk_i,
  input  logic rst_i,
  input  logic pulse_i,
  output logic pulse_o
);
  logic [Cycles-1:0] pulses_q;

  always_ff @(posedge clk_i) pulses_q <= rst_i ? '0 : Cycles'({pulses_q, pulse_i});
  assign pulse_o = pulses_q[Cycles-1];
endmodule
