// map_op(a, b[i]) for Count lanes of integers, in 1 + operator_latency(map_op) cycles. A result
// has the value that it would have in the accumulator, in Bits bits.
module gg_int_map
  import gg_format_pkg::*;
#(
  parameter arith_t      Arith = DefaultArith,
  parameter int unsigned Count = 1,              // more than 1 for products that share a DSP
  parameter int unsigned Bits  = Arith.acc.bits  // only products may ask for fewer
) (
  input  logic                    clk_i,
  input  logic [Arith.a.bits-1:0] a_i,
  input  logic [Arith.b.bits-1:0] b_i     [Count],
  output logic [Bits-1:0]         result_o[Count]
);
  localparam int unsigned ABits = Arith.a.bits;
  localparam int unsigned BBits = Arith.b.bits;
  localparam bit ASigned = Arith.a.kind == KindInt;
  localparam bit BSigned = Arith.b.kind == KindInt;

  if (Count > 1) begin : g_packed
    logic [ABits+BBits-1:0] product[Count];
    gg_int_packed_mul #(.A(Arith.a), .B(Arith.b), .Count(Count)) u_mul (
      .clk_i, .a_i, .b_i, .product_o(product)
    );
    for (genvar i = 0; i < Count; i++) begin : g_widen
      assign result_o[i] = ASigned || BSigned ? Bits'($signed(product[i])) : Bits'(product[i]);
    end
  end else begin : g_single
    logic [ABits-1:0] a_q;
    logic [BBits-1:0] b_q;
    always_ff @(posedge clk_i) begin
      a_q <= a_i;
      b_q <= b_i[0];
    end

    if (Arith.map_op == OpMultiply) begin : g_multiply
      localparam int unsigned ProductBits = smaller(ABits + BBits, Bits);
      logic [ProductBits-1:0] product;
      gg_int_mul #(
        .ABits(ABits), .BBits(BBits), .ASigned(ASigned), .BSigned(BSigned),
        .ProductBits(ProductBits)
      ) u_mul (.clk_i, .a_i(a_q), .b_i(b_q), .product_o(product));
      assign result_o[0] = ASigned || BSigned ? Bits'($signed(product)) : Bits'(product);
    end else begin : g_widened
      logic [Bits-1:0] x, y;
      assign x = ASigned ? Bits'($signed(a_q)) : Bits'(a_q);
      assign y = BSigned ? Bits'($signed(b_q)) : Bits'(b_q);

      if (Arith.map_op == OpAdd && Arith.reduce_op inside {OpMin, OpMax}) begin : g_saturate
        gg_int_path_add #(.Format(Arith.acc), .Infinity(Bits'(Arith.identity))) u_add (
          .clk_i, .x_i(x), .y_i(y), .sum_o(result_o[0])
        );
      end else begin : g_wrap
        gg_operator #(.Op(Arith.map_op), .Format(Arith.acc)) u_map (
          .clk_i, .x_i(x), .y_i(y), .result_o(result_o[0])
        );
      end
    end
  end
endmodule
