// The bench's view of the simulated memory (memory.cpp).
package gg_bench_pkg;
  localparam int unsigned MaxWordBits = 1024;

  // An AR or AW channel's payload.
  typedef struct packed {
    logic [63:0] addr;
    logic [7:0]  len;
    logic [2:0]  size;
    logic [1:0]  burst;
    logic [1:0]  lock;
    logic [3:0]  cache;
  } address_t;

  typedef struct packed {
    logic [1:0] bresp;
    logic [1:0] rresp;
    logic       bvalid;
    logic       rlast;
    logic       rvalid;
    logic       wready;
    logic       awready;
    logic       arready;
  } slave_t;

  typedef struct packed {
    logic recording;
    logic hung;  // for one cycle
    logic failed;
  } verdict_t;

  // As kFaults in memory.cpp.
  typedef enum int {
    OfferWithdrawn, OfferChanged, CreditsOverdrawn, CreditsMadeUp, EarlyRead
  } fault_e;

  // Shared, so that a checker deep in the design needs no port for it.
  verdict_t verdict = '0;

  import "DPI-C" function void gg_address(
    int port, bit write, longint unsigned address, int len, int size, int burst, int lock, int cache
  );
  import "DPI-C" function void gg_write_data(
    int port, bit [MaxWordBits-1:0] data, bit [MaxWordBits/8-1:0] strobes, bit last
  );
  import "DPI-C" function int gg_clock(
    bit reset, int rready, int bready, bit computing, bit draining
  );
  import "DPI-C" function int gg_outputs(input int port, output bit [MaxWordBits-1:0] rdata);

  // A checker gives its name once and goes by the number after that. A string in code that runs in
  // every cycle is slow to compile.
  import "DPI-C" function int gg_name_checker(string name);
  import "DPI-C" function void gg_check_failed(int id, int fault, int first, int second);
  import "DPI-C" function void gg_note_stream(int id, bit valid, bit ready);
  import "DPI-C" function void gg_note_exhausted(int id);
  import "DPI-C" function void gg_record(int stream, int unsigned word);
endpackage
