// Converts between two integer formats, saturating, or between two float formats, rounding once.
module gg_convert
  import gg_format_pkg::*;
#(
  parameter format_t     From   = Float32,
  parameter format_t     To     = Float16,
  parameter int unsigned Cycles = convert_latency(From, To)  // may be more, to match another path
) (
  input  logic                 clk_i,
  input  logic [From.bits-1:0] value_i,
  output logic [To.bits-1:0]   value_o
);
  localparam int unsigned FromBits = From.bits;
  localparam int unsigned ToBits = To.bits;
  localparam int unsigned Latency = convert_latency(From, To);

  logic [FromBits-1:0] value;
  gg_delay #(.Width(FromBits), .Cycles(Cycles - Latency)) u_pad (
    .clk_i, .data_i(value_i), .data_o(value)
  );

  if (From.kind != KindFloat) begin : g_int
    logic [ToBits-1:0] resized;
    assign resized = From.kind == KindInt ? ToBits'($signed(value)) : ToBits'(value);

    if (Latency == 0) begin : g_widen
      assign value_o = resized;
    end else begin : g_saturate
      localparam bit ToSigned = To.kind == KindInt;
      localparam bit [ToBits-1:0] Smallest = ToBits'(ToSigned) << (ToBits - 1);
      localparam bit [ToBits-1:0] Largest = ~Smallest;
      localparam bit [FromBits-1:0] Excess = ~FromBits'(Largest);
      logic negative, fits;
      assign negative = From.kind == KindInt && value[FromBits-1];
      assign fits = (ToSigned || !negative) && ((negative ? ~value : value) & Excess) == '0;
      always_ff @(posedge clk_i) value_o <= fits ? resized : negative ? Smallest : Largest;
    end
  end else if (Latency == 0) begin : g_longer_mantissa
    assign value_o = ToBits'(value) << (ToBits - FromBits);
  end else begin : g_round
    localparam int unsigned ManBits = man_bits(From);
    localparam int unsigned ExpBits = larger(From.exp_bits, To.exp_bits) + 2;
    localparam int Rebias = exp_bias(To) - exp_bias(From);

    float_tag_t tag;
    logic [ExpBits-1:0] exponent;
    logic [ManBits:0] significand;

    gg_fp_unpack #(.Format(From), .ExpBits(ExpBits)) u_unpack (
      .clk_i, .value_i(value), .tag_o(tag), .exponent_o(exponent), .significand_o(significand)
    );
    gg_fp_pack #(
      .Format(To), .Width(ManBits + 2), .ExpBits(ExpBits), .Underflow(Rebias < int'(ManBits))
    ) u_pack (
      .clk_i, .tag_i(tag), .exponent_i(exponent + ExpBits'(Rebias)),
      .significand_i({1'b0, significand}), .value_o
    );
  end
endmodule
