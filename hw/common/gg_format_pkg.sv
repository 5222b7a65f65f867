// Number formats and operators, as the parameters of the arithmetic modules.
package gg_format_pkg;

  typedef enum logic [1:0] {
    KindInt,
    KindUint,
    KindFloat,
    KindPowerOfTwo  // a scale that is only an exponent; all ones is NaN
  } kind_e;

  typedef struct packed {
    logic [1:0]  kind;         // a kind_e, but plain so that `default: '0` can fill a whole format
    int unsigned bits;
    int unsigned exp_bits;     // floats only
    bit          finite_only;  // floats only: no infinities, and one NaN of all ones
    bit          no_nan;       // not even that NaN
  } format_t;

  // What travels beside a float's exponent and significand inside a unit.
  typedef struct packed {
    logic nan;
    logic special;  // infinity or NaN
    logic sign;
  } float_tag_t;

  typedef enum logic [2:0] {
    OpMultiply,
    OpAdd,
    OpMin,
    OpMax,
    OpAnd,
    OpOr,
    OpXor
  } op_e;

  typedef enum logic [1:0] {
    RoundHalfEven,
    RoundHalfUp,
    RoundTfliteDouble
  } rounding_e;

  // The modes of AMD's ap_fixed.
  typedef enum logic [2:0] {
    ApTrn,
    ApTrnZero,
    ApRnd,
    ApRndZero,
    ApRndMinInf,
    ApRndInf,
    ApRndConv
  } quantization_e;

  typedef enum logic [1:0] {
    ApWrap,
    ApSat,
    ApSatZero,
    ApSatSym
  } overflow_e;

  // From a sum to a fixed-point C. The modes are plain for the same reason as a format's kind.
  typedef struct packed {
    int unsigned width;         // of C's value; 0 where there is no such step
    int unsigned dropped;       // low bits of the sum that are rounded away
    int unsigned added;         // zeros that C has below the sum's last bit
    logic [2:0]  quantization;  // a quantization_e
    logic [1:0]  overflow;      // an overflow_e
  } quantizer_t;

  // The epilogue's steps: those built in as a parameter, those switched on as a signal.
  typedef struct packed {
    logic residual;
    logic lookup;  // `table`, which is a keyword here
    logic dequantize;
    logic relu;
    logic requantize;
    logic bias;
    logic accumulate;
    logic scale;
  } steps_t;

  // Everything that decides the arithmetic of a design.
  typedef struct packed {
    format_t     a;                 // of a block format, the elements
    format_t     b;
    format_t     a_scale;           // no bits, unless it is a block format
    format_t     b_scale;
    int unsigned a_zero_bits;       // of a zero point that comes with each scale
    int unsigned b_zero_bits;
    bit          b_has_mode;        // in its zero point's place; see gg_decode
    int          element_power;     // a product of two elements weighs 2 to this power
    int unsigned a_value_bits;      // of a fixed-point element, the low bits that count; else 0
    int unsigned b_value_bits;
    quantizer_t  quantizer;
    format_t     acc;
    format_t     out;
    op_e         map_op;
    op_e         reduce_op;
    bit [63:0]   identity;          // of reduce_op, as a pattern of acc
    int unsigned k_width;
    int unsigned products_per_dsp;  // lanes that share one multiplier
    int unsigned cascade;           // DSP blocks that add their products along k; 0 for a tree
    int unsigned field_stride;      // bits from one lane's field to the next in a cascade
    steps_t      epilogue;
    rounding_e   rounding;
    int unsigned map_latency;       // operands to the term
    int unsigned reduce_latency;    // term and old sum to the new sum
    int unsigned epilogue_latency;  // sum to the element of C
  } arith_t;

  // Modules use these only as defaults, so that each elaborates on its own.
  // verilator lint_off UNUSEDPARAM
  localparam format_t Int8 = '{kind: KindInt, bits: 8, default: '0};
  localparam format_t Int32 = '{kind: KindInt, bits: 32, default: '0};
  localparam format_t Float16 = '{kind: KindFloat, bits: 16, exp_bits: 5, default: '0};
  localparam format_t Float32 = '{kind: KindFloat, bits: 32, exp_bits: 8, default: '0};
  localparam arith_t DefaultArith = '{
      a: Int8, b: Int8, acc: Int32, out: Int32, map_op: OpMultiply, reduce_op: OpAdd,
      k_width: 1, products_per_dsp: 1, rounding: RoundHalfEven, map_latency: 3, reduce_latency: 1,
      default: '0
  };
  localparam arith_t DefaultCascadeArith = '{
      a: Int8, b: Int8, acc: Int32, out: Int32, map_op: OpMultiply, reduce_op: OpAdd,
      k_width: 4, products_per_dsp: 2, cascade: 2, field_stride: 16, rounding: RoundHalfEven,
      default: '0
  };
  localparam arith_t DefaultFusedArith = '{
      a: Float16, b: Float16, acc: Float32, out: Float32, map_op: OpMultiply, reduce_op: OpAdd,
      k_width: 4, products_per_dsp: 1, rounding: RoundHalfEven, default: '0
  };
  localparam arith_t DefaultFixedArith = '{
      a: Int8, b: Int8, acc: Int32, out: Int8, map_op: OpMultiply, reduce_op: OpAdd,
      quantizer: '{width: 6, dropped: 4, added: 0, quantization: ApRnd, overflow: ApSat},
      k_width: 1, products_per_dsp: 1, rounding: RoundHalfEven, default: '0
  };
  localparam arith_t DefaultByteArith = '{
      a: Int8, b: Int8, acc: Int32, out: Int8, map_op: OpMultiply, reduce_op: OpAdd,
      epilogue: '{requantize: 1'b1, residual: 1'b1, relu: 1'b1, default: 1'b0},
      k_width: 1, products_per_dsp: 1, rounding: RoundHalfEven, default: '0
  };
  // verilator lint_on UNUSEDPARAM

  function automatic int unsigned larger(int unsigned x, int unsigned y);
    return x > y ? x : y;
  endfunction

  function automatic int unsigned smaller(int unsigned x, int unsigned y);
    return x < y ? x : y;
  endfunction

  // Each of these reads only some fields of a format.
  // verilator lint_off UNUSEDSIGNAL
  function automatic int unsigned man_bits(format_t format);
    return format.bits - 1 - format.exp_bits;
  endfunction

  function automatic int exp_bias(format_t format);
    return (1 << (format.exp_bits - 1)) - 1;
  endfunction

  // The smallest and the largest value of an integer format of under 64 bits.
  function automatic longint least(format_t format);
    return format.kind == KindInt ? -(longint'(1) << (format.bits - 1)) : 0;
  endfunction

  function automatic longint most(format_t format);
    return least(format) + (longint'(1) << format.bits) - 1;
  endfunction

  // A group is k_width elements of one row of A or column of B, as {zero point, scale, elements}.
  function automatic int unsigned a_group_bits(arith_t arith);
    return arith.k_width * arith.a.bits + arith.a_scale.bits + arith.a_zero_bits;
  endfunction

  function automatic int unsigned b_group_bits(arith_t arith);
    return arith.k_width * arith.b.bits + arith.b_scale.bits + arith.b_zero_bits;
  endfunction

  // The bit pattern of the number 1.
  function automatic bit [63:0] one(format_t format);
    return format.kind == KindFloat ? 64'(exp_bias(format)) << man_bits(format) : 64'd1;
  endfunction

  // Cycles of gg_operator.
  function automatic int unsigned operator_latency(op_e op, format_t format);
    case (op)
      OpMultiply: return format.kind == KindFloat ? 6 : 2;
      OpAdd:      return format.kind == KindFloat ? 5 : 1;
      default:    return 1;
    endcase
  endfunction
  // verilator lint_on UNUSEDSIGNAL

  // Cycles of gg_convert: none where every value keeps its bits and only gains more.
  function automatic int unsigned convert_latency(format_t from, format_t to);
    bit wider = to.bits > from.bits;
    if (from == to) return 0;
    if (from.kind == KindUint) return wider ? 0 : 1;
    if (from.kind == KindInt) return wider && to.kind == KindInt ? 0 : 1;
    return wider && to.exp_bits == from.exp_bits && !from.finite_only ? 0 : 4;
  endfunction

endpackage
