// Any operator on two values of one format, in operator_latency(Op, Format) cycles. Integers wrap.
module gg_operator
  import gg_format_pkg::*;
#(
  parameter  op_e         Op     = OpAdd,
  parameter  format_t     Format = Int32,
  localparam int unsigned Bits   = Format.bits
) (
  input  logic            clk_i,
  input  logic [Bits-1:0] x_i,
  input  logic [Bits-1:0] y_i,
  output logic [Bits-1:0] result_o
);
  if (Format.kind == KindFloat) begin : g_float
    if (Op == OpMultiply) begin : g_multiply
      logic [Bits-1:0] product[1];
      gg_fp_mul #(.A(Format), .B(Format), .Product(Format)) u_mul (
        .clk_i, .a_i(x_i), .b_i(y_i), .product_o(product)
      );
      assign result_o = product[0];
    end else if (Op == OpAdd) begin : g_add
      gg_fp_add #(.Format(Format)) u_add (.clk_i, .x_i, .y_i, .sum_o(result_o));
    end else if (Op == OpMin || Op == OpMax) begin : g_min_max
      gg_fp_min_max #(.Format(Format), .Max(Op == OpMax)) u_min_max (
        .clk_i, .x_i, .y_i, .result_o
      );
    end else begin : g_bitwise
      $fatal(1, "the bitwise operators take integers only");
    end
  end else if (Op == OpMultiply) begin : g_multiply
    gg_int_mul #(.ABits(Bits), .BBits(Bits), .ProductBits(Bits)) u_mul (
      .clk_i, .a_i(x_i), .b_i(y_i), .product_o(result_o)
    );
  end else begin : g_one_cycle
    // With the sign bit inverted, signed values compare as unsigned ones.
    localparam bit [Bits-1:0] Sign = Bits'(Format.kind == KindInt) << (Bits - 1);
    always_ff @(posedge clk_i) begin
      case (Op)
        OpMin:   result_o <= (x_i ^ Sign) < (y_i ^ Sign) ? x_i : y_i;
        OpMax:   result_o <= (x_i ^ Sign) < (y_i ^ Sign) ? y_i : x_i;
        OpAnd:   result_o <= x_i & y_i;
        OpOr:    result_o <= x_i | y_i;
        OpXor:   result_o <= x_i ^ y_i;
        default: result_o <= x_i + y_i;
      endcase
    end
  end
endmodule
