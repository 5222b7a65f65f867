// The sum of Count values and Count - 1 carries, in log2(Count) cycles. Each adder takes one of the
// carries, so they cost no logic.
module gg_adder_tree #(
  parameter  int unsigned Count   = 4,  // a power of two
  parameter  int unsigned Bits    = 8,
  parameter  bit          Signed  = 1'b1,
  localparam int unsigned SumBits = Bits + $clog2(Count)
) (
  input  logic                       clk_i,
  input  logic [Count-1:0][Bits-1:0] values_i,
  input  logic [Count-1:0]           carries_i,
  output logic [SumBits-1:0]         sum_o,
  output logic                       carry_o  // the carry for which there is no adder
);
  // Node n of the heap adds nodes 2n and 2n + 1, and the leaves start at Count. A node adds the
  // carry of one child, and hands that of the other on.
  for (genvar n = 1; n < 2 * Count; n++) begin : g_node
    localparam int unsigned Width = SumBits + 1 - $clog2(n + 1);
    logic [Width-1:0] value;
    logic carry;

    if (n >= Count) begin : g_leaf
      assign value = values_i[n-Count];
      assign carry = carries_i[n-Count];
    end else begin : g_branch
      logic [Width-1:0] x, y, sum;
      logic unused_low;
      assign x = {Signed && g_node[2*n].value[Width-2], g_node[2*n].value};
      assign y = {Signed && g_node[2*n+1].value[Width-2], g_node[2*n+1].value};
      assign {sum, unused_low} = {x, g_node[2*n].carry} + {y, g_node[2*n].carry};
      always_ff @(posedge clk_i) begin
        value <= sum;
        carry <= g_node[2*n+1].carry;
      end
    end
  end

  if (Count == 1) begin : g_no_adder
    logic unused_clk;
    assign unused_clk = clk_i;
  end

  assign sum_o   = g_node[1].value;
  assign carry_o = g_node[1].carry;
endmodule
