// Count IEEE products a * b[i], in 6 cycles. The multiplier is only as wide as the operands'
// significands, and its exact result is rounded once to Product, which must hold both operands.
module gg_fp_mul
  import gg_format_pkg::*;
#(
  parameter format_t     A       = Float32,
  parameter format_t     B       = Float32,
  parameter format_t     Product = Float32,
  parameter int unsigned Count   = 1
) (
  input  logic                         clk_i,
  input  logic            [A.bits-1:0] a_i,
  input  logic [Count-1:0][B.bits-1:0] b_i,
  output logic      [Product.bits-1:0] product_o[Count]
);
  localparam int unsigned ABits = man_bits(A) + 1;
  localparam int unsigned BBits = man_bits(B) + 1;
  localparam int unsigned ExpBits = Product.exp_bits + 2;
  localparam int Rebias = exp_bias(Product) - exp_bias(A) - exp_bias(B);
  // The exponent of the product of the two smallest subnormals.
  localparam int LeastExponent = Rebias + 4 - int'(ABits + BBits);

  float_tag_t a_tag;
  logic [ExpBits-1:0] a_exponent, a_exponent_q;
  logic [ABits-1:0] a_significand;

  gg_fp_unpack #(.Format(A), .ExpBits(ExpBits)) u_unpack_a (
    .clk_i, .value_i(a_i), .tag_o(a_tag), .exponent_o(a_exponent), .significand_o(a_significand)
  );
  always_ff @(posedge clk_i) a_exponent_q <= a_exponent + ExpBits'(Rebias);

  for (genvar i = 0; i < Count; i++) begin : g_product
    float_tag_t b_tag, tag_q, tag_qq;
    logic [ExpBits-1:0] b_exponent, b_exponent_q, exponent_q;
    logic [BBits-1:0] b_significand;
    logic [ABits+BBits-1:0] significand;
    logic zero_times_infinity;

    gg_fp_unpack #(.Format(B), .ExpBits(ExpBits)) u_unpack_b (
      .clk_i, .value_i(b_i[i]), .tag_o(b_tag), .exponent_o(b_exponent),
      .significand_o(b_significand)
    );

    gg_int_mul #(.ABits(ABits), .BBits(BBits)) u_mul (
      .clk_i, .a_i(a_significand), .b_i(b_significand), .product_o(significand)
    );

    assign zero_times_infinity = a_tag.special && !b_significand[BBits-1]
                              || b_tag.special && !a_significand[ABits-1];
    always_ff @(posedge clk_i) begin
      tag_qq       <= tag_q;
      exponent_q   <= a_exponent_q + b_exponent_q;
      b_exponent_q <= b_exponent;
      tag_q <= '{
          nan: a_tag.nan || b_tag.nan || zero_times_infinity,
          special: a_tag.special || b_tag.special,
          sign: a_tag.sign ^ b_tag.sign
      };
    end

    gg_fp_pack #(
      .Format(Product), .Width(ABits + BBits), .ExpBits(ExpBits), .Underflow(LeastExponent < 1)
    ) u_pack (
      .clk_i, .tag_i(tag_qq), .exponent_i(exponent_q), .significand_i(significand),
      .value_o(product_o[i])
    );
  end
endmodule
