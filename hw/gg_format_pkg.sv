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

  localparam format_t Int8 = '{kind: KindInt, bits: 8, default: '0};
  localparam format_t Int32 = '{kind: KindInt, bits: 32, default: '0};

  // The default of every module, so that each elaborates on its own.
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
      epilogue_latency: 1
  };

endpackage
