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
    int unsigned read_burst;      // longest read burst, in words
    int unsigned read_depth;      // words that a reader keeps in flight
    int unsigned write_burst;     // longest write burst, in words
    int unsigned write_depth;     // words that the writer buffers
    int unsigned drain_depth;     // drain words that may be on their way along the chain
    bit [3:0]    layouts;         // those built in, indexed by {B transposed, A transposed}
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
      read_burst: 32,
      read_depth: 256,
      write_burst: 16,
      write_depth: 64,
      drain_depth: 16,
      layouts: 4'b1111
  };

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

  // Addresses of the per-column values.
  typedef struct packed {
    logic [63:0] bias;
    logic [63:0] multiplier;
    logic [63:0] shift;
  } columns_t;

  // What the epilogue reads through C's port, in the order of reading.
  typedef enum logic [1:0] {
    SideBias,
    SideMultiplier,
    SideShift,
    SideOld
  } side_e;

  typedef struct packed {
    gg_format_pkg::steps_t steps;
    logic [63:0]           alpha;
    logic [63:0]           beta;
    logic [31:0]           c_zero;
    columns_t              columns;
  } epilogue_t;

  typedef struct packed {
    matrix_t     a;
    matrix_t     b;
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

endpackage
