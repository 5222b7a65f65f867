// Adds up the counters of the calls in one launch. The cycles between calls count as `fill`.
//
// A call's counters are complete two cycles after its end, so everything here is that much late.
module gg_launch_counters (
  input  logic              clk_i,
  input  logic              rst_i,
  input  logic              launches_i,
  input  logic              counts_i,
  input  logic              in_call_i,
  input  logic              call_done_i,
  input  gg_pkg::counters_t call_i,
  output gg_pkg::counters_t counters_o
);
  localparam int unsigned Bits = 48;
  localparam int unsigned Counters = $bits(gg_pkg::counters_t) / 64;
  localparam gg_pkg::counters_t Between = '{total: 1, fill: 1, default: '0};

  logic [1:0] clear_q, between_q, add_q;
  logic [Counters-1:0][63:0] call, values;
  logic unused_high_bits;

  assign call             = call_i;
  assign counters_o       = values;
  assign unused_high_bits = ^call;

  always_ff @(posedge clk_i) begin
    clear_q   <= rst_i ? '1 : {clear_q[0], launches_i};
    between_q <= rst_i ? '0 : {between_q[0], counts_i && !in_call_i};
    add_q     <= rst_i ? '0 : {add_q[0], call_done_i};
  end

  for (genvar i = 0; i < Counters; i++) begin : g_counter
    logic [Bits-1:0] count_q;
    logic ticks;

    assign ticks     = Between[64*i] && between_q[1];
    assign values[i] = 64'(count_q);

    always_ff @(posedge clk_i) begin
      if (clear_q[1]) count_q <= Bits'(ticks);
      else if (add_q[1]) count_q <= count_q + call[i][Bits-1:0];
      else if (ticks) count_q <= count_q + 1'b1;
    end
  end
endmodule
