// Integer dot products over k_width, summed inside the DSP blocks.
//
// Up to products_per_dsp lanes share a block: their values of B lie field_stride bits apart, and so
// do their products. A cascade of blocks adds these along k for as long as every field fits, and
// only then are the fields taken apart. An offset, added at the head of a cascade and taken off at
// the very end, keeps a negative field from borrowing from the one above.
module gg_int_cascades
  import gg_format_pkg::*;
  import gg_lane_pkg::*;
#(
  parameter  arith_t      Arith   = DefaultCascadeArith,
  parameter  int unsigned Lanes   = 2,
  localparam int unsigned KWidth  = Arith.k_width,
  localparam int unsigned ABits   = Arith.a.bits,
  localparam int unsigned BBits   = b_operand_bits(Arith),
  localparam int unsigned AccBits = Arith.acc.bits
) (
  input  logic                                    clk_i,
  input  logic            [KWidth-1:0][ABits-1:0] a_i,  // both as gg_skew leaves them
  input  logic [Lanes-1:0][KWidth-1:0][BBits-1:0] b_i,
  output logic [AccBits-1:0]                      term_o[Lanes]
);
  localparam int unsigned Length = Arith.cascade;
  localparam int unsigned Cascades = KWidth / Length;
  localparam int unsigned Stride = Arith.field_stride;
  localparam bit ASigned = Arith.a.kind == KindInt;
  localparam bit BSigned = Arith.b.kind == KindInt;

  localparam longint ALeast = least(Arith.a), AMost = most(Arith.a);
  localparam longint BLeast = least(Arith.b), BMost = most(Arith.b);
  localparam longint Least = ALeast * BMost < AMost * BLeast ? ALeast * BMost : AMost * BLeast;
  localparam longint Most = ALeast * BLeast > AMost * BMost ? ALeast * BLeast : AMost * BMost;
  localparam longint Offset = -Least * longint'(Length);
  localparam int unsigned FieldBits = $clog2((Most - Least) * longint'(Length) + 1);
  localparam int unsigned TreeBits = FieldBits + $clog2(Cascades);
  localparam int unsigned TermBits = TreeBits + 1;

  if (Arith.products_per_dsp > 1 && FieldBits > Stride) begin : g_bad_cascade
    $fatal(1, "the sum of a cascade does not fit in field_stride bits");
  end

  for (genvar first = 0; first < Lanes; first += Arith.products_per_dsp) begin : g_group
    localparam int unsigned Count = smaller(Arith.products_per_dsp, Lanes - first);
    localparam int unsigned WideBits = (Count - 1) * Stride + BBits + 32'(!BSigned);
    localparam int unsigned NarrowBits = ABits + 32'(!ASigned);

    logic [47:0] offsets;
    always_comb begin
      offsets = '0;
      for (int i = 0; i < Count; i++) offsets |= 48'(Offset) << i * Stride;
    end

    for (genvar k = 0; k < KWidth; k++) begin : g_k
      logic [WideBits-1:0] wide;
      logic [47:0] sum_before, sum;

      for (genvar i = 0; i < Count; i++) begin : g_field
        localparam int unsigned Bits = i == Count - 1 ? WideBits - i * Stride : Stride;
        assign wide[i*Stride+:Bits] = BSigned ? Bits'($signed(b_i[first+i][k]))
                                              : Bits'(b_i[first+i][k]);
      end
      if (k % Length == 0) begin : g_head
        assign sum_before = offsets;
      end else begin : g_link
        assign sum_before = g_k[k-1].sum;
      end
      if (k % Length == Length - 1) begin : g_tail
        logic unused_gaps;
        assign unused_gaps = ^sum;
      end

      gg_dsp #(.WideBits(WideBits), .NarrowBits(NarrowBits)) u_dsp (
        .clk_i, .wide_i(wide), .narrow_i(NarrowBits'(a_i[k])), .sum_i(sum_before), .sum_o(sum)
      );
    end

    for (genvar i = 0; i < Count; i++) begin : g_lane
      logic [Cascades-1:0][FieldBits-1:0] fields;
      logic [TreeBits-1:0] total;
      logic signed [TermBits-1:0] term_q;
      logic unused_carry, unused_wrapped;

      for (genvar c = 0; c < Cascades; c++) begin : g_cascade
        assign fields[c] = g_k[(c+1)*Length-1].sum[i*Stride+:FieldBits];
      end
      gg_adder_tree #(.Count(Cascades), .Bits(FieldBits), .Signed(1'b0)) u_tree (
        .clk_i, .values_i(fields), .carries_i('0), .sum_o(total), .carry_o(unused_carry)
      );
      always_ff @(posedge clk_i) term_q <= {1'b0, total} + TermBits'(Least * longint'(KWidth));
      assign term_o[first+i] = AccBits'(term_q);
      assign unused_wrapped  = ^term_q;
    end
  end
endmodule
