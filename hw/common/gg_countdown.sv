// Goes through the items 0 to last_i, Stride at a time, and then begins again. Both outputs come
// from registers.
module gg_countdown #(
  parameter int unsigned Stride = 1,
  parameter int unsigned Bits   = 32  // more than 2 * Stride takes
) (
  input  logic            clk_i,
  input  logic            rst_i,
  input  logic [Bits-1:0] last_i,
  input  logic            next_i,
  output logic            first_o,
  output logic            last_o
);
  localparam int unsigned LowBits = $clog2(2 * Stride + 1);

  // In two parts, since one 32-bit comparison would be a slow carry chain.
  function automatic logic is_below(logic [Bits-1:0] value, logic [LowBits-1:0] limit);
    return value[Bits-1:LowBits] == 0 && value[LowBits-1:0] < limit;
  endfunction

  logic [Bits-1:0] left_q;
  logic restarts;

  assign restarts = rst_i || last_o;

  // next_i is late, so it only enables the registers, and chooses none of their inputs.
  always_ff @(posedge clk_i) begin
    if (rst_i || next_i) begin
      left_q  <= restarts ? last_i : left_q - Bits'(Stride);
      first_o <= restarts;
      last_o  <= restarts ? is_below(last_i, LowBits'(Stride)) :
                            is_below(left_q, LowBits'(2 * Stride));
    end
  end
endmodule
