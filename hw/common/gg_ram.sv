// A simple dual-port RAM with a registered read. No user reads a word in the cycle that writes it
// and then relies on the result, so synthesis may pick either behaviour.
module gg_ram #(
  parameter  int unsigned Width    = 8,
  parameter  int unsigned Depth    = 16,
  localparam int unsigned AddrBits = gg_pkg::index_bits(Depth)
) (
  input  logic                clk_i,
  input  logic                write_i,
  input  logic [AddrBits-1:0] write_addr_i,
  input  logic [Width-1:0]    write_data_i,
  input  logic                read_i,
  input  logic [AddrBits-1:0] read_addr_i,
  output logic [Width-1:0]    read_data_o
);
  (* no_rw_check *) logic [Width-1:0] words[gg_format_pkg::larger(Depth, 2)];

  always_ff @(posedge clk_i) begin
    if (read_i) read_data_o <= words[read_addr_i];
    if (write_i) words[write_addr_i] <= write_data_i;
  end
endmodule
