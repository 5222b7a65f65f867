// k_width results of map_op for each integer lane, reduced by a tree in the fabric.
module gg_int_tree
  import gg_format_pkg::*;
#(
  parameter  arith_t      Arith   = DefaultArith,
  parameter  int unsigned Lanes   = 2,
  localparam int unsigned KWidth  = Arith.k_width,
  localparam int unsigned ABits   = Arith.a.bits,
  localparam int unsigned BBits   = Arith.b.bits,
  localparam int unsigned AccBits = Arith.acc.bits
) (
  input  logic                                    clk_i,
  input  logic            [KWidth-1:0][ABits-1:0] a_i,
  input  logic [Lanes-1:0][KWidth-1:0][BBits-1:0] b_i,
  input  logic            [KWidth-1:0]            live_i,
  output logic [AccBits-1:0]                      term_o[Lanes]
);
  localparam int unsigned Levels = $clog2(KWidth);
  localparam int unsigned MapCycles = 1 + operator_latency(Arith.map_op, Arith.acc);

  // A dot product needs no more bits than its largest value, and no mask, since b is 0 past K.
  localparam bit Dot = Arith.map_op == OpMultiply && Arith.reduce_op == OpAdd;
  localparam bit Signed = Arith.a.kind == KindInt || Arith.b.kind == KindInt;
  localparam int unsigned Bits = Dot ? smaller(ABits + BBits + Levels, AccBits) : AccBits;
  localparam format_t Term = '{kind: Arith.acc.kind, bits: Bits, default: '0};

  if (Arith.products_per_dsp > 1 && Arith.map_op != OpMultiply) begin : g_bad_group
    $fatal(1, "products_per_dsp must be 1 unless map_op multiplies");
  end

  logic [KWidth-1:0] live;
  if (Dot || KWidth == 1) begin : g_all_live
    logic unused_live;
    assign unused_live = ^live_i;
    assign live = '1;
  end else begin : g_masked
    gg_delay #(.Width(KWidth), .Cycles(MapCycles)) u_live (.clk_i, .data_i(live_i), .data_o(live));
  end

  for (genvar first = 0; first < Lanes; first += Arith.products_per_dsp) begin : g_group
    localparam int unsigned Group = smaller(Arith.products_per_dsp, Lanes - first);

    for (genvar k = 0; k < KWidth; k++) begin : g_k
      logic [BBits-1:0] b[Group];
      logic [Bits-1:0] mapped[Group];
      for (genvar i = 0; i < Group; i++) begin : g_b
        assign b[i] = b_i[first+i][k];
      end
      gg_int_map #(.Arith(Arith), .Count(Group), .Bits(Bits)) u_map (
        .clk_i, .a_i(a_i[k]), .b_i(b), .result_o(mapped)
      );
    end

    for (genvar i = 0; i < Group; i++) begin : g_lane
      // The tree as a heap: node n reduces nodes 2n and 2n + 1, and the leaves start at KWidth.
      for (genvar n = 1; n < 2 * KWidth; n++) begin : g_node
        logic [Bits-1:0] value;
        if (n >= KWidth) begin : g_leaf
          assign value = live[n-KWidth] ? g_k[n-KWidth].mapped[i] : Bits'(Arith.identity);
        end else begin : g_branch
          gg_operator #(.Op(Arith.reduce_op), .Format(Term)) u_reduce (
            .clk_i, .x_i(g_node[2*n].value), .y_i(g_node[2*n+1].value), .result_o(value)
          );
        end
      end
      assign term_o[first+i] = Signed ? AccBits'($signed(g_node[1].value))
                                      : AccBits'(g_node[1].value);
    end
  end
endmodule
