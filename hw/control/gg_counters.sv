// Counts where the cycles of a call go. Each cycle is counted once in `total` and once in exactly
// one of the others, a cycle late.
module gg_counters (
  input  logic              clk_i,
  input  logic              rst_i,
  input  logic              begins_i,
  input  logic              busy_i,
  input  gg_pkg::activity_e activity_i,
  output gg_pkg::counters_t counters_o
);
  localparam int unsigned Bits = 48;  // ten days at 300 MHz
  localparam int unsigned Activities = 7;

  logic [Activities:0] counts_q;
  logic [Activities:0][63:0] values;
  logic clear_q;

  always_ff @(posedge clk_i) begin
    clear_q  <= rst_i || begins_i;
    counts_q <= busy_i && !rst_i ? {1'b1, Activities'(1) << activity_i} : '0;
  end

  for (genvar i = 0; i <= Activities; i++) begin : g_counter
    logic [Bits-1:0] count_q;

    always_ff @(posedge clk_i) begin
      if (clear_q) count_q <= Bits'(counts_q[i]);
      else if (counts_q[i]) count_q <= count_q + 1'b1;
    end
    assign values[i] = 64'(count_q);
  end

  assign counters_o = '{
          total: values[Activities],
          compute: values[gg_pkg::Compute],
          wait_a: values[gg_pkg::WaitA],
          wait_b: values[gg_pkg::WaitB],
          wait_drain: values[gg_pkg::WaitDrain],
          hazard: values[gg_pkg::Hazard],
          fill: values[gg_pkg::Fill],
          tail: values[gg_pkg::Tail]
      };
endmodule
