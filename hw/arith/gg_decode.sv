// Turns one group of a fused dot product into what its lanes take, in 3 cycles: integers with their
// zero point taken off, or unpacked floats, under the unpacked scale.
//
// In the format gguf, a mode stands in the zero point's place. With its bit 7 set, each pair of
// nibbles is an int8, of which the even element gets the low nibble and the odd one the rest.
// Otherwise a nibble is an int4, or a uint4 if bit 0 is set. The other bits continue the scale.
module gg_decode
  import gg_format_pkg::*;
  import gg_lane_pkg::*;
#(
  parameter  arith_t      Arith       = DefaultFusedArith,
  parameter  bit          IsB         = 1'b0,
  localparam int unsigned KWidth      = Arith.k_width,
  localparam format_t     Element     = IsB ? Arith.b : Arith.a,
  localparam format_t     Scale       = IsB ? b_full_scale(Arith) : Arith.a_scale,
  localparam int unsigned ZeroBits    = IsB ? Arith.b_zero_bits : Arith.a_zero_bits,
  localparam int unsigned GroupBits   = IsB ? b_group_bits(Arith) : a_group_bits(Arith),
  localparam int unsigned OperandBits = IsB ? b_operand_bits(Arith) : a_operand_bits(Arith),
  localparam int unsigned ChainBits   = IsB ? b_chain_bits(Arith) : a_chain_bits(Arith)
) (
  input  logic                 clk_i,
  input  logic [KWidth-1:0]    live_i,  // an element that is not live becomes zero
  input  logic [GroupBits-1:0] group_i,
  output logic [ChainBits-1:0] operands_o
);
  localparam int unsigned Bits = Element.bits;
  localparam bit HasMode = IsB && Arith.b_has_mode;

  typedef logic [OperandBits-1:0] operand_t;

  for (genvar k = 0; k < KWidth; k++) begin : g_k
    logic [Bits-1:0] code;
    operand_t operand;
    assign code = group_i[k*Bits+:Bits];
    assign operands_o[k*OperandBits+:OperandBits] = operand;

    if (!multiplies_integers(Arith)) begin : g_float
      gg_dot_unpack #(.Format(Element)) u_unpack (
        .clk_i, .value_i(live_i[k] ? code : '0), .unpacked_o(operand)
      );
    end else begin : g_integer
      operand_t value;
      if (Element.kind == KindFloat) begin : g_twice_fp4
        operand_t magnitude;
        assign magnitude = code[2:1] == '0 ? operand_t'(code[0])
                                           : operand_t'({1'b1, code[0]}) << (code[2:1] - 2'd1);
        assign value = code[3] ? -magnitude : magnitude;
      end else if (ZeroBits == 0) begin : g_signed
        assign value = operand_t'($signed(code));
      end else if (HasMode) begin : g_mode
        logic pairs, sign;
        assign pairs = group_i[GroupBits-1];
        assign sign  = code[Bits-1] && !pairs && !group_i[GroupBits-ZeroBits];
        assign value = pairs && k % 2 == 1 ? operand_t'($signed({code, Bits'(0)}))
                                           : operand_t'($signed({sign, code}));
      end else begin : g_zero_point
        assign value = operand_t'(code) - operand_t'(group_i[GroupBits-1-:ZeroBits]);
      end
      gg_delay #(.Width(OperandBits), .Cycles(prepare_latency(Arith))) u_delay (
        .clk_i, .data_i(live_i[k] ? value : '0), .data_o(operand)
      );
    end
  end

  if (Scale.bits != 0) begin : g_scale
    logic [Scale.bits-1:0] scale;
    if (HasMode) begin : g_continued
      logic [ZeroBits-1:0] mode;
      logic [Arith.b_scale.bits-1:0] head;
      assign {mode, head} = group_i[GroupBits-1:KWidth*Bits];
      assign scale = {head, mode[ZeroBits-2:1], mode[0] && mode[ZeroBits-1]};
    end else begin : g_stored
      assign scale = group_i[KWidth*Bits+:Scale.bits];
    end
    gg_dot_unpack #(.Format(Scale)) u_unpack (
      .clk_i, .value_i(scale), .unpacked_o(operands_o[ChainBits-1:KWidth*OperandBits])
    );
  end
endmodule
