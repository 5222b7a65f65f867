// Count exact products a * b[i] from one multiplier, in 3 cycles.
//
// The multiplier takes sum(b[i] << i * Stride), and so gives sum(product[i] << i * Stride). Stride
// is one bit short of a product, which is what lets four 4-bit values into a 27-bit port. So each
// field spills into the next: a carry of 0 or 1 if all is unsigned, else a borrow of 0 or 1. The
// spill shows as the difference between a field's lowest bit and a[0] & b[i][0], the lowest bit of
// its true product. It is taken out of that field, and is the top bit of the field below.
module gg_int_packed_mul
  import gg_format_pkg::*;
#(
  parameter  format_t     A           = Int8,
  parameter  format_t     B           = Int8,
  parameter  int unsigned Count       = 2,
  localparam int unsigned ProductBits = A.bits + B.bits
) (
  input  logic                   clk_i,
  input  logic [A.bits-1:0]      a_i,
  input  logic [B.bits-1:0]      b_i      [Count],
  output logic [ProductBits-1:0] product_o[Count]
);
  localparam bit Signed = A.kind == KindInt || B.kind == KindInt;
  localparam int unsigned Stride = ProductBits - 1;
  localparam int unsigned PackedBits = (Count - 1) * Stride + B.bits + 1;
  localparam int unsigned FieldsBits = Count * Stride + 1;

  logic signed [A.bits:0] a_q;
  logic signed [PackedBits-1:0] b_d, b_q;
  (* use_dsp = "yes" *) logic [FieldsBits-1:0] fields_q;

  always_comb begin
    b_d = '0;
    for (int i = 0; i < Count; i++) begin
      b_d += (B.kind == KindInt ? PackedBits'($signed(b_i[i])) : PackedBits'(b_i[i])) << i * Stride;
    end
  end

  always_ff @(posedge clk_i) begin
    a_q      <= {A.kind == KindInt && a_i[A.bits-1], a_i};
    b_q      <= b_d;
    fields_q <= FieldsBits'(a_q) * FieldsBits'(b_q);
  end

  for (genvar i = 0; i <= Count; i++) begin : g_edge
    logic spill;
    if (i == 0) begin : g_bottom
      assign spill = 1'b0;
    end else if (i == Count) begin : g_top
      assign spill = fields_q[i*Stride];
    end else begin : g_between
      logic b_odd_q, odd_q;
      always_ff @(posedge clk_i) begin
        b_odd_q <= b_i[i][0];
        odd_q   <= a_q[0] && b_odd_q;
      end
      assign spill = fields_q[i*Stride] ^ odd_q;
    end
  end

  for (genvar i = 0; i < Count; i++) begin : g_product
    logic [ProductBits-1:0] field, spill, product_q;
    assign field = {g_edge[i+1].spill, fields_q[i*Stride+:Stride]};
    assign spill = ProductBits'(g_edge[i].spill);
    always_ff @(posedge clk_i) product_q <= Signed ? field + spill : field - spill;
    assign product_o[i] = product_q;
  end
endmodule
