// The low Bits of an unsigned product, made with one adder, a bit of b_i a cycle. It is ready
// Steps + 1 cycles after start_i, and stays until the next start. Meanwhile a_i must not change.
module gg_serial_mul #(
  parameter int unsigned Bits  = 16,
  parameter int unsigned Steps = 8
) (
  input  logic             clk_i,
  input  logic             start_i,
  input  logic [Bits-1:0]  a_i,
  input  logic [Steps-1:0] b_i,
  output logic [Bits-1:0]  product_o
);
  logic [Steps:0] left_q;  // the bits of b_i that are still to come, highest first, and then a 1

  always_ff @(posedge clk_i) begin
    if (start_i) begin
      left_q    <= {b_i, 1'b1};
      product_o <= '0;
    end else if (left_q[Steps-1:0] != 0) begin
      left_q    <= left_q << 1;
      product_o <= (product_o << 1) + (left_q[Steps] ? a_i : '0);
    end
  end
endmodule
