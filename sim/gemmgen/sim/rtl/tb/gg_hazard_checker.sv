// Fails if an accumulator word is read before its pending write has landed. It watches the head
// of the chain; every PE sees the same, only later.
module gg_hazard_checker
  import gg_bench_pkg::*;
#(
  parameter int unsigned AddrBits = 1,
  parameter int unsigned Distance = 1   // the fewest cycles from a word to the next on its address
) (
  input logic                clk_i,
  input logic                rst_i,
  input logic                reads_i,
  input logic                writes_i,
  input logic [AddrBits-1:0] addr_i
);
  int id = gg_name_checker($sformatf("%m"));

  longint cycle = 0;
  // It starts at 0 by itself. A large tile's initial value would overflow the simulator's stack.
  longint readable_from[2**AddrBits];

  always @(posedge clk_i) begin
    if (!rst_i && reads_i && cycle < readable_from[addr_i]) begin
      gg_check_failed(id, EarlyRead, int'(addr_i), int'(readable_from[addr_i] - cycle));
    end
    if (!rst_i && writes_i) readable_from[addr_i] = cycle + longint'(Distance);
    cycle++;
  end
endmodule
