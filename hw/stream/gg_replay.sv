// Reads a RAM or ROM from its first word to its last, over and over, as a stream. The memory's
// read register holds the stream's data.
module gg_replay #(
  parameter  int unsigned Depth    = 16,
  localparam int unsigned AddrBits = gg_pkg::index_bits(Depth)
) (
  input  logic                clk_i,
  input  logic                rst_i,
  output logic                read_o,
  output logic [AddrBits-1:0] read_addr_o,
  output logic                valid_o,
  input  logic                ready_i,
  output logic [AddrBits-1:0] addr_o       // of the word on offer
);
  assign read_o = !valid_o || ready_i;

  always_ff @(posedge clk_i) begin
    if (read_o) addr_o <= read_addr_o;
    valid_o <= !rst_i;
    if (rst_i) read_addr_o <= '0;
    else if (read_o) read_addr_o <= read_addr_o == AddrBits'(Depth - 1) ? '0 : read_addr_o + 1'b1;
  end
endmodule
