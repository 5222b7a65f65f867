// The port that the epilogue's stages share, and the cycle in which each one ends.
//
// A stage is free-running, and takes one value a cycle. Cycles count from the one in which a sum
// and its operands enter the lane, so a stage delays the operands that it uses until the value
// reaches it. A stage that is switched off takes the operand that changes nothing, and so needs no
// bypass as long as itself.
package gg_stage_pkg;
  import gg_format_pkg::*;

  // Constant during a run.
  typedef struct packed {
    logic [7:0]  term_zero;
    logic [23:0] term_scale;
    logic [7:0]  residual_zero;
    logic [23:0] residual_scale;
    logic [7:0]  sum_zero;
    steps_t      steps;  // those switched on
    logic [63:0] alpha;
    logic [63:0] beta;
    logic [31:0] c_zero;
  } settings_t;

  // Four entries of the table, on their way to every lane's copy.
  typedef struct packed {
    logic        valid;
    logic [5:0]  line;
    logic [31:0] entries;
  } table_write_t;

  // One set for each element of C. Narrow formats lie in the low bits.
  typedef struct packed {
    table_write_t table_write;
    logic [7:0]   residual;
    logic [63:0]  old;
    logic [63:0]  bias;
    logic [31:0]  multiplier;
    logic [5:0]   shift;
    logic [31:0]  row_scale;
    logic [31:0]  column_scale;
  } operands_t;

  // Each of these reads only some fields of its argument.
  // verilator lint_off UNUSEDSIGNAL
  function automatic bit is_multiply_add(arith_t arith);
    return arith.map_op == OpMultiply && arith.reduce_op == OpAdd;
  endfunction

  // Whether some step works on the requantised byte. ReLU then comes after those.
  function automatic bit has_byte_steps(arith_t arith);
    return arith.epilogue.lookup || arith.epilogue.residual;
  endfunction

  // For floats it is -0, not +0, that leaves every sum as it is.
  function automatic bit [63:0] adds_nothing(format_t format);
    return 64'(format.kind == KindFloat) << (format.bits - 1);
  endfunction

  // The format of the value that reaches ReLU.
  function automatic format_t last_format(arith_t arith);
    return arith.epilogue.dequantize ? Float32 : arith.acc;
  endfunction

  // Cycles of gg_wide_mul for a value of this format.
  function automatic int unsigned wide_mul_latency(format_t format);
    return 2 + 2 * ((format.bits - 32'(format.kind == KindInt) + 16) / 17);
  endfunction

  // The cycle in which the value leaves each stage. One that is not built in takes no time.
  function automatic int unsigned entered_at(arith_t arith);
    return 32'(arith.epilogue != '0);
  endfunction

  function automatic int unsigned scaled_at(arith_t arith);
    return entered_at(arith) + (arith.epilogue.scale ? operator_latency(OpMultiply, arith.acc) : 0);
  endfunction

  function automatic int unsigned old_term_at(arith_t arith);
    int unsigned weigh = is_multiply_add(arith) ? operator_latency(OpMultiply, arith.acc) : 0;
    return 2 + convert_latency(arith.out, arith.acc) + weigh;
  endfunction

  function automatic int unsigned accumulated_at(arith_t arith);
    return arith.epilogue.accumulate ? old_term_at(arith) + arith.reduce_latency : scaled_at(arith);
  endfunction

  function automatic int unsigned biased_at(arith_t arith);
    return accumulated_at(arith) + (arith.epilogue.bias ? operator_latency(OpAdd, arith.acc) : 0);
  endfunction

  function automatic int unsigned dequantized_at(arith_t arith);
    int unsigned multiply = operator_latency(OpMultiply, Float32);
    if (!arith.epilogue.dequantize) return biased_at(arith);
    return larger(biased_at(arith) + 4, 1 + multiply) + multiply;
  endfunction

  // The output format comes of requantize, or else of ReLU and a conversion.
  function automatic int unsigned converted_at(arith_t arith);
    int unsigned rounding = 4 + 32'(arith.rounding == RoundTfliteDouble);
    int unsigned requantize = wide_mul_latency(arith.acc) + rounding;
    int unsigned relu = 32'(arith.epilogue.relu);
    int unsigned convert = convert_latency(last_format(arith), arith.out);
    if (arith.quantizer.width != 0) convert = 2;
    return dequantized_at(arith) + (arith.epilogue.requantize ? requantize : relu + convert);
  endfunction

  function automatic int unsigned looked_up_at(arith_t arith);
    return converted_at(arith) + (arith.epilogue.lookup ? 2 : 0);
  endfunction

  function automatic int unsigned finished_at(arith_t arith);
    int unsigned relu = 32'(arith.epilogue.relu && has_byte_steps(arith));
    return looked_up_at(arith) + (arith.epilogue.residual ? 5 : 0) + relu;
  endfunction
  // verilator lint_on UNUSEDSIGNAL

endpackage
