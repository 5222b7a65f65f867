// Number formats and operators, as the parameters of the arithmetic modules.
package gg_format_pkg;

  typedef enum logic [1:0] {
    KindInt,
    KindUint,
    KindFloat
  } kind_e;

  typedef struct packed {
    kind_e       kind;
    int unsigned bits;
    int unsigned exp_bits;     // floats only
    bit          finite_only;  // floats only: no infinities, and one NaN of all ones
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

  // The epilogue's steps: those built in as a parameter, those switched on as a signal.
  typedef struct packed {
    logic relu;
    logic requantize;
    logic bias;
    logic accumulate;
    logic scale;
  } steps_t;

  // Everything that decides the arithmetic of a design.
  typedef struct packed {
    format_t     a;
    format_t     b;
    format_t     acc;
    format_t     out;
    op_e         map_op;
    op_e         reduce_op;
    bit [63:0]   identity;          // of reduce_op, as a pattern of acc
    int unsigned k_width;
    int unsigned products_per_dsp;  // lanes that share one multiplier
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
      a: Int8,
      b: Int8,
      acc: Int32,
      out: Int32,
      map_op: OpMultiply,
      reduce_op: OpAdd,
      identity: '0,
      k_width: 1,
      products_per_dsp: 1,
      epilogue: '0,
      rounding: RoundHalfEven,
      map_latency: 3,
      reduce_latency: 1,
      epilogue_latency: 0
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
