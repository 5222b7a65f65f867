// Sums k_width float products in fixed point, for each lane, in sum_latency(Arith) cycles.
//
// Each product is exact. It is shifted down to the largest exponent of its group, and what falls
// more than fraction_bits(Arith) below that is dropped, toward zero.
module gg_fused_sum
  import gg_format_pkg::*;
  import gg_lane_pkg::*;
#(
  parameter  arith_t      Arith   = DefaultFusedArith,
  parameter  int unsigned Lanes   = 2,
  localparam int unsigned KWidth  = Arith.k_width,
  localparam int unsigned ABits   = unpacked_bits(Arith.a),
  localparam int unsigned BBits   = unpacked_bits(Arith.b),
  localparam int unsigned ExpBits = $clog2(top_exponent(Arith.a) + top_exponent(Arith.b) + 1),
  localparam int unsigned SumBits = dot_bits(Arith)
) (
  input  logic                                    clk_i,
  input  logic            [KWidth-1:0][ABits-1:0] a_i,  // both as gg_skew leaves them
  input  logic [Lanes-1:0][KWidth-1:0][BBits-1:0] b_i,
  input  logic            [KWidth-1:0]            live_i,
  output logic [SumBits-1:0]                      sum_o  [Lanes],
  output logic                                    carry_o[Lanes],  // still to be added to the sum
  output logic [ExpBits-1:0]                      top_o  [Lanes],  // the largest exponent
  output float_tag_t                              tag_o  [Lanes]   // has the sign of an infinity
);
  localparam int unsigned AMan = man_bits(Arith.a);
  localparam int unsigned BMan = man_bits(Arith.b);
  localparam int unsigned ProductBits = AMan + BMan + 2;
  localparam int unsigned Window = fraction_bits(Arith) + 2;
  localparam int unsigned ShiftBits = $clog2(Window + 1);
  localparam int unsigned Search = search_latency(Arith);
  localparam int unsigned Levels = $clog2(KWidth);

  typedef logic [ExpBits-1:0] exponent_t;
  typedef struct packed {
    logic                              special;
    logic                              sign;
    logic [exponent_bits(Arith.a)-1:0] exponent;
    logic                              nonzero;
    logic [AMan-1:0]                   mantissa;
  } a_t;
  typedef struct packed {
    logic                              special;
    logic                              sign;
    logic [exponent_bits(Arith.b)-1:0] exponent;
    logic                              nonzero;
    logic [BMan-1:0]                   mantissa;
  } b_t;

  a_t [KWidth-1:0] a;
  b_t [Lanes-1:0][KWidth-1:0] b;
  assign a = a_i;
  assign b = b_i;

  // The significands' products are ready with the shifts. That of a zero is shifted out whole.
  for (genvar k = 0; k < KWidth; k++) begin : g_k
    logic [Lanes-1:0][BMan:0] significands;
    logic [Lanes-1:0][ProductBits-1:0] products;
    for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
      assign significands[lane] = {1'b1, b[lane][k].mantissa};
    end
    gg_significand_mul #(
      .ABits(AMan + 1), .BBits(BMan + 1), .Lanes(Lanes), .PerDsp(Arith.products_per_dsp)
    ) u_mul (.clk_i, .a_i({1'b1, a[k].mantissa}), .b_i(significands), .products_o(products));
  end

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    exponent_t [KWidth-1:0] exponents_q;
    exponent_t top;
    logic [KWidth-1:0] plus_q, minus_q, negative_q;
    logic [KWidth-1:0][Window:0] terms_q;
    logic plus, minus;

    for (genvar k = 0; k < KWidth; k++) begin : g_term
      logic nonzero, special, sign, nonzero_late, sign_late;
      exponent_t exponent_late, distance;
      logic [ShiftBits-1:0] shift_q;
      logic [Window-1:0] kept;
      logic [ProductBits-1:0] unused_dropped;

      // A NaN counts as both infinities. Past K, b is zero, but a may be anything.
      assign nonzero = a[k].nonzero && b[lane][k].nonzero;
      assign special = a[k].special && live_i[k] || b[lane][k].special;
      assign sign    = a[k].sign ^ b[lane][k].sign;
      always_ff @(posedge clk_i) begin
        exponents_q[k] <= nonzero ? ExpBits'(a[k].exponent) + ExpBits'(b[lane][k].exponent) : '0;
        plus_q[k]      <= special && (!nonzero || !sign);
        minus_q[k]     <= special && (!nonzero || sign);
      end

      gg_delay #(.Width(ExpBits), .Cycles(Search)) u_exponent (
        .clk_i, .data_i(exponents_q[k]), .data_o(exponent_late)
      );
      gg_delay #(.Width(1), .Cycles(Search + 1)) u_nonzero (
        .clk_i, .data_i(nonzero), .data_o(nonzero_late)
      );
      gg_delay #(.Width(1), .Cycles(Search + 2)) u_sign (.clk_i, .data_i(sign), .data_o(sign_late));

      // A negative term is only inverted. The tree adds the missing 1 as a carry.
      assign distance = top - exponent_late;
      assign {kept, unused_dropped} = {g_k[k].products[lane], Window'(0)};
      always_ff @(posedge clk_i) begin
        shift_q       <= !nonzero_late || distance >> ShiftBits != '0 ? '1 : ShiftBits'(distance);
        terms_q[k]    <= {1'b0, kept >> shift_q} ^ {(Window + 1) {sign_late}};
        negative_q[k] <= sign_late;
      end
    end

    if (sums_exactly(Arith)) begin : g_fixed
      assign top = ExpBits'(top_exponent(Arith.a) + top_exponent(Arith.b));
      assign top_o[lane] = top;
    end else begin : g_search
      // Node n of the heap is the larger of nodes 2n and 2n + 1, and the leaves start at KWidth.
      for (genvar n = 1; n < 2 * KWidth; n++) begin : g_node
        exponent_t value;
        if (n >= KWidth) begin : g_leaf
          assign value = exponents_q[n-KWidth];
        end else begin : g_branch
          gg_operator #(
            .Op(OpMax), .Format('{kind: KindUint, bits: ExpBits, default: '0})
          ) u_max (.clk_i, .x_i(g_node[2*n].value), .y_i(g_node[2*n+1].value), .result_o(value));
        end
      end
      assign top = g_node[1].value;
      gg_delay #(.Width(ExpBits), .Cycles(2 + Levels)) u_top (
        .clk_i, .data_i(top), .data_o(top_o[lane])
      );
    end

    gg_adder_tree #(.Count(KWidth), .Bits(Window + 1)) u_tree (
      .clk_i, .values_i(terms_q), .carries_i(negative_q), .sum_o(sum_o[lane]),
      .carry_o(carry_o[lane])
    );

    gg_delay #(.Width(2), .Cycles(sum_latency(Arith) - 1)) u_infinities (
      .clk_i, .data_i({plus_q != '0, minus_q != '0}), .data_o({plus, minus})
    );
    assign tag_o[lane] = '{nan: plus && minus, special: plus || minus, sign: minus};
  end
endmodule
