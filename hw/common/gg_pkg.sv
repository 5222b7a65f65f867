// The shape of a design and the arguments of a call.
//
// Counts travel as the index of the last item (`last_row`, `last_word`), never as a length, so
// they need no extra bit and compare straight against a counter.
package gg_pkg;

  typedef struct packed {
    int unsigned pes;
    int unsigned lanes;
    int unsigned inner_n;
    int unsigned inner_m;
    int unsigned a_width;         // rows of A per beat of the A chain
    int unsigned b_width;         // columns of B per beat of its feeder
    int unsigned a_burst;         // words per read of a row that is stored along K
    int unsigned drain_rows;
    int unsigned drain_elements;  // width of the drain chain
    int unsigned drain_words;     // of the drain chain in a row of a full tile
    int unsigned store_elements;  // width of the epilogue
    int unsigned bus_bytes;
    int unsigned b_ports;
    int unsigned read_burst;      // longest read burst, in words
    int unsigned read_depth;      // words that a reader keeps in flight
    int unsigned write_burst;     // longest write burst, in words
    int unsigned write_depth;     // words that the writer buffers
    int unsigned drain_depth;     // drain words that may be on their way along the chain
    int unsigned window_lanes;    // channels a cycle in the window engine; 0 if there is none
    bit          convolution;     // whether A's reader can walk the windows of an image
    bit [3:0]    layouts;         // those built in, indexed by {B transposed, A transposed}
    gg_ram_pkg::fabric_e fabric;
  } shape_t;

  // The default of every module, so that each elaborates on its own.
  localparam shape_t DefaultShape = '{
      pes: 4,
      lanes: 4,
      inner_n: 4,
      inner_m: 4,
      a_width: 2,
      b_width: 4,
      a_burst: 4,
      drain_rows: 4,
      drain_elements: 4,
      drain_words: 4,
      store_elements: 4,
      bus_bytes: 16,
      b_ports: 1,
      read_burst: 32,
      read_depth: 256,
      write_burst: 16,
      write_depth: 64,
      drain_depth: 16,
      window_lanes: 4,
      convolution: 1'b0,
      layouts: 4'b1111,
      fabric: gg_ram_pkg::FabricAny
  };

  // A or B on its way to the array. A group is k_width elements of one row of A or column of B, as
  // {zero point, scale, elements}, and a beat is `width` groups.
  typedef struct packed {
    int unsigned tile;        // rows or columns in a full tile
    int unsigned width;
    int unsigned k_width;
    int unsigned element_bits;
    int unsigned scale_bits;  // 0 unless it is a block format
    int unsigned zero_bits;
    int unsigned word_bits;   // of all its ports together
    bit          is_packed;   // whether memory holds it in the order of use
  } operand_t;

  // verilator lint_off UNUSEDPARAM
  localparam operand_t DefaultOperand = '{
      tile: 16,
      width: 4,
      k_width: 2,
      element_bits: 8,
      word_bits: 128,
      default: '0
  };
  // verilator lint_on UNUSEDPARAM

  // Where a word of A or B stands among the others. A row-major operand comes in the blocks of
  // gg_operand_blocks. A packed one comes as one block for each tile, and has no rows.
  typedef struct packed {
    logic        ends_row;
    logic        ends_block;
    logic        in_last_block;  // of the call
    logic [15:0] last_in_word;   // the last element of a row's last word, or slice of a tile's
    logic [31:0] last_beat;      // of a step; only if packed
  } marks_t;

  // The PEs' control word for DefaultShape; gg_array sizes and explains the real one.
  typedef struct packed {
    logic       send_a;
    logic       a_group;
    logic       new_row;
    logic       live;
    logic [3:0] read_addr;
    logic       first;
    logic       keep;
    logic [0:0] enqueue;
    logic [3:0] write_addr;
    logic [1:0] slot_pe;
    logic [3:0] slot_addr;
  } default_control_t;

  // One matrix in memory. The host gives bytes and elements; gg_job turns them into bus words.
  typedef struct packed {
    logic [63:0] base;
    logic [31:0] pitch;   // from row to row
    logic [31:0] stride;  // from one batch item to the next
  } matrix_t;

  typedef struct packed {
    logic [31:0] n;
    logic [31:0] m;
    logic [31:0] batch;
  } extent_t;

  // A side array: values that the epilogue reads through C's port, one for each column or row.
  typedef struct packed {
    bit [127:0]            name;       // of its argument
    gg_format_pkg::steps_t step;       // the step that uses it
    bit                    per_row;
    int unsigned           bits;       // of a value in memory
    int unsigned           kept_bits;  // the low bits that matter
  } side_t;

  // A design's side arrays, in the order of reading. The entries after them are 0 and cost nothing.
  localparam int unsigned MaxSides = 8;
  typedef side_t [MaxSides-1:0] sides_t;
  typedef logic [MaxSides-1:0][63:0] side_addresses_t;

  // What the epilogue reads after the side arrays, in this order, each named by its step.
  localparam gg_format_pkg::steps_t TableStep = '{lookup: 1'b1, default: 1'b0};
  localparam gg_format_pkg::steps_t OldCStep = '{accumulate: 1'b1, default: 1'b0};
  localparam gg_format_pkg::steps_t ResidualStep = '{residual: 1'b1, default: 1'b0};

  // What a word that the epilogue reads holds.
  typedef struct packed {
    logic [$clog2(MaxSides+3)-1:0] kind;       // as side_kinds counts them
    logic [7:0]                    first_row;  // the low bits of the tile's first row
    logic                          ends_row;
  } side_marks_t;

  typedef struct packed {
    gg_format_pkg::steps_t steps;
    logic [63:0]           alpha;
    logic [63:0]           beta;
    logic [31:0]           c_zero;
    logic [31:0]           term_zero;
    logic [31:0]           term_scale;
    logic [31:0]           residual_zero;
    logic [31:0]           residual_scale;
    logic [31:0]           sum_zero;
    matrix_t               residual;
    logic [63:0]           lookup;  // the address of the table
    logic                  columns_per_item;
    side_addresses_t       sides;
  } epilogue_t;

  // B's addresses on its ports after the first. Those that a design lacks are 0 and cost nothing.
  localparam int unsigned MaxBPorts = 16;
  typedef logic [MaxBPorts-1:1][63:0] b_shares_t;

  // The flags that make A an image. All but the first run in the window engine.
  typedef struct packed {
    logic convolution;
    logic depthwise;
    logic sum_pool;
    logic max_pool;
  } operation_t;

  // The windows along an image's height or width. Places outside `size` are padding.
  typedef struct packed {
    logic [15:0] size;
    logic [7:0]  taps;
    logic [7:0]  stride;
    logic [7:0]  dilation;
    logic [7:0]  pad;      // before the first pixel
    logic [7:0]  repeats;  // the neighbouring results that share a window, in the window engine
  } axis_t;

  // An NHWC image in A's place, whose pixels are A's pitch apart. Row r of C is the result for
  // pixel (r / out_width, r % out_width). What a design lacks of this is 0 and costs nothing.
  typedef struct packed {
    operation_t  operation;
    axis_t       y;
    axis_t       x;
    logic [31:0] pitch;     // from one row of pixels to the next; gg_job turns it into bus words
    logic [15:0] out_width;
    logic [15:0] channels;  // of each tap of a convolution
    logic [31:0] pad_value;
  } image_t;

  typedef struct packed {
    matrix_t     a;
    image_t      image;
    matrix_t     b;
    b_shares_t   b_shares;
    matrix_t     c;
    extent_t     extent;
    logic [31:0] k;
    logic        a_transposed;
    logic        b_transposed;
    epilogue_t   epilogue;
  } args_t;

  typedef struct packed {
    logic misaligned;
    logic bad_layout;
    logic bad_image;
    logic read_error;
    logic write_error;
    logic start_ignored;
  } status_t;

  // What the array does in one cycle.
  typedef enum logic [2:0] {
    Fill,
    Compute,
    WaitA,
    WaitB,
    WaitDrain,
    Hazard,
    Tail
  } activity_e;

  typedef struct packed {
    logic [63:0] total;
    logic [63:0] compute;
    logic [63:0] wait_a;
    logic [63:0] wait_b;
    logic [63:0] wait_drain;
    logic [63:0] hazard;
    logic [63:0] fill;
    logic [63:0] tail;
  } counters_t;

  // What varies on an AXI address channel.
  typedef struct packed {
    logic [63:0] addr;
    logic [7:0]  len;
  } burst_t;

  // Bits of an index into `count` items; at least one.
  function automatic int unsigned index_bits(int unsigned count);
    return count > 1 ? $clog2(count) : 1;
  endfunction

  function automatic int unsigned ceil_div(int unsigned a, int unsigned b);
    return (a + b - 1) / b;
  endfunction

  // Each of these reads only some fields of its arguments.
  // verilator lint_off UNUSEDSIGNAL
  function automatic operand_t a_operand(shape_t shape, gg_format_pkg::arith_t arith);
    return '{
        tile: shape.pes * shape.inner_n,
        width: shape.a_width,
        k_width: arith.k_width,
        element_bits: arith.a.bits,
        scale_bits: arith.a_scale.bits,
        zero_bits: arith.a_zero_bits,
        word_bits: 8 * shape.bus_bytes,
        is_packed: arith.a_scale.bits != 0
    };
  endfunction

  function automatic operand_t b_operand(shape_t shape, gg_format_pkg::arith_t arith);
    return '{
        tile: shape.lanes * shape.inner_m,
        width: shape.b_width,
        k_width: arith.k_width,
        element_bits: arith.b.bits,
        scale_bits: arith.b_scale.bits,
        zero_bits: arith.b_zero_bits,
        word_bits: 8 * shape.bus_bytes * shape.b_ports,
        is_packed: arith.b_scale.bits != 0 || shape.b_ports > 1
    };
  endfunction

  // Whether a layout that is built in stores the operand along K, or across it. A lies along K
  // unless it is transposed, and B only if it is.
  function automatic bit has_order(shape_t shape, bit is_b, bit along_k);
    bit [3:0] along_k_layouts = is_b ? 4'b1100 : 4'b0101;
    return |(shape.layouts & (along_k ? along_k_layouts : ~along_k_layouts));
  endfunction

  function automatic logic lies_along_k(shape_t shape, bit is_b, logic transposed);
    return has_order(shape, is_b, 1'b1) && (!has_order(shape, is_b, 1'b0) || transposed == is_b);
  endfunction

  function automatic int unsigned group_bits(operand_t operand);
    return operand.k_width * operand.element_bits + operand.scale_bits + operand.zero_bits;
  endfunction

  // A word of elements holds whole beats, or a beat takes whole words. The other count is then 1.
  function automatic int unsigned beats_per_word(operand_t operand);
    return ceil_div(operand.word_bits, operand.width * operand.k_width * operand.element_bits);
  endfunction

  function automatic int unsigned words_per_beat(operand_t operand);
    return ceil_div(operand.width * operand.k_width * operand.element_bits, operand.word_bits);
  endfunction
  // verilator lint_on UNUSEDSIGNAL

  // The index of the side array of this name or, if there is none, their number.
  function automatic int unsigned side_index(sides_t sides, bit [127:0] name);
    for (int i = 0; i < int'(MaxSides); i++) begin
      if (sides[i].name == name || sides[i].name == '0) return i;
    end
    return MaxSides;
  endfunction

  function automatic int unsigned side_count(sides_t sides);
    return side_index(sides, '0);
  endfunction

  // The kinds of word that the epilogue reads are the side arrays, by index, and then the table,
  // the old C and the residual, as far as they are built in.
  function automatic int unsigned side_kinds(sides_t sides, gg_format_pkg::steps_t built);
    return side_count(sides) + 32'((built & TableStep) != '0) + 32'((built & OldCStep) != '0) +
        32'((built & ResidualStep) != '0);
  endfunction

  function automatic gg_format_pkg::steps_t step_of_kind(
      sides_t sides, gg_format_pkg::steps_t built, int unsigned kind);
    if (kind < side_count(sides)) return sides[kind].step;
    if (kind < side_kinds(sides, built & TableStep)) return TableStep;
    return built.residual && kind == side_kinds(sides, built) - 1 ? ResidualStep : OldCStep;
  endfunction

  // The most values that a bus word holds of any per-row array; at least one.
  function automatic int unsigned most_rows_per_word(sides_t sides, int unsigned bus_bits);
    int unsigned most = 1;
    for (int i = 0; i < int'(MaxSides); i++) begin
      if (sides[i].per_row) most = gg_format_pkg::larger(most, bus_bits / sides[i].bits);
    end
    return most;
  endfunction

endpackage
