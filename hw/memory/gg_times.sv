// A value that stays the same through a call, times a constant. It takes no DSP block: the constant
// is written as the fewest powers of two, each added or taken away, with registers between them.
module gg_times #(
  parameter int unsigned Factor = 1
) (
  input  logic        clk_i,
  input  logic [31:0] value_i,
  output logic [63:0] product_o  // at most three cycles later; register it
);
  localparam int unsigned Top = $clog2(Factor), Bits = 32 + Top;
  // Where the factor and its triple differ are the digits of its non-adjacent form.
  localparam int unsigned Digits = (3 * Factor ^ Factor) >> 1;
  localparam int unsigned Added = (3 * Factor & ~Factor) >> 1;

  logic unused_clk;
  assign unused_clk = clk_i;

  for (genvar i = 0; i <= Top; i++) begin : g_digit
    localparam int unsigned Place = Top - i;
    localparam int unsigned Earlier = $countones(Digits >> Place + 1);

    logic [Bits-1:0] earlier, sum;

    if (i == 0) begin : g_first
      assign earlier = '0;
    end else if (Digits[Place] && Earlier >= 2 && Earlier <= 4) begin : g_register
      always_ff @(posedge clk_i) earlier <= g_digit[i-1].sum;
    end else begin : g_wire
      assign earlier = g_digit[i-1].sum;
    end

    assign sum = !Digits[Place] ? earlier :
                 Added[Place] ? earlier + (Bits'(value_i) << Place) :
                                earlier - (Bits'(value_i) << Place);
  end

  assign product_o = 64'(g_digit[Top].sum);
endmodule
