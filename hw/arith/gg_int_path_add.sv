// The addition of min-plus and max-plus, in 1 cycle: Infinity absorbs, and other sums saturate.
module gg_int_path_add
  import gg_format_pkg::*;
#(
  parameter  format_t              Format   = Int32,
  parameter  bit [Format.bits-1:0] Infinity = {1'b0, {(Format.bits - 1) {1'b1}}},
  localparam int unsigned          Bits     = Format.bits
) (
  input  logic            clk_i,
  input  logic [Bits-1:0] x_i,
  input  logic [Bits-1:0] y_i,
  output logic [Bits-1:0] sum_o
);
  localparam bit Signed = Format.kind == KindInt;
  localparam bit [Bits-1:0] Smallest = Bits'(Signed) << (Bits - 1);

  logic [Bits-1:0] sum;
  logic x_top, y_top, sum_top, overflow;

  assign sum = x_i + y_i;
  assign {x_top, y_top, sum_top} = {x_i[Bits-1], y_i[Bits-1], sum[Bits-1]};
  assign overflow = Signed ? x_top == y_top && sum_top != x_top
                           : x_top && y_top || (x_top || y_top) && !sum_top;

  always_ff @(posedge clk_i) begin
    if (x_i == Infinity || y_i == Infinity) sum_o <= Infinity;
    else if (overflow) sum_o <= Signed && x_top ? Smallest : ~Smallest;
    else sum_o <= sum;
  end
endmodule
