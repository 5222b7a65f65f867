// The sizes of a stream block, whose B has k rows and m columns and stays on chip.
package gg_stream_pkg;

  typedef struct packed {
    int unsigned k;
    int unsigned m;
  } weights_t;

  // The default of every module. It suits gg_pkg::DefaultShape.
  localparam weights_t DefaultWeights = '{k: 16, m: 16};

  // What C's words need to know of the rows of A that made one tile.
  typedef struct packed {
    logic [15:0] last_row;
    logic        ends_frame;
    logic        faulty;
  } band_t;

  // Each of these reads only some fields of its arguments.
  // verilator lint_off UNUSEDSIGNAL

  // The bus words that hold `count` values, starting from a new word.
  function automatic int unsigned words(gg_pkg::shape_t shape, int unsigned count,
                                        int unsigned bits);
    return gg_pkg::ceil_div(count * bits, 8 * shape.bus_bytes);
  endfunction

  // B as the core takes it: packed, with all that the lanes need for one cycle in one word.
  function automatic gg_pkg::operand_t b_operand(gg_pkg::shape_t shape,
                                                 gg_format_pkg::arith_t arith);
    gg_pkg::operand_t operand = gg_pkg::b_operand(shape, arith);
    operand.word_bits = shape.lanes * gg_pkg::group_bits(operand);
    operand.is_packed = 1'b1;
    return operand;
  endfunction

  function automatic int unsigned weight_bits(gg_pkg::shape_t shape, gg_format_pkg::arith_t arith);
    return shape.lanes * gg_pkg::group_bits(gg_pkg::b_operand(shape, arith));
  endfunction

  function automatic int unsigned weight_depth(gg_pkg::shape_t shape, gg_format_pkg::arith_t arith,
                                               weights_t weights);
    return gg_pkg::ceil_div(weights.k, arith.k_width) * shape.inner_m;
  endfunction

  // The bus words of the first `count` side arrays.
  function automatic int unsigned side_words(gg_pkg::shape_t shape, gg_pkg::sides_t sides,
                                             weights_t weights,
                                             int unsigned count = gg_pkg::MaxSides);
    int unsigned total = 0;
    for (int i = 0; i < int'(gg_pkg::MaxSides); i++) begin
      if (i < int'(count)) total += words(shape, weights.m, sides[i].bits);
    end
    return total;
  endfunction
  // verilator lint_on UNUSEDSIGNAL

endpackage
