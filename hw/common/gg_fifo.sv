// A queue in RAM that accepts at least Depth words and moves one a cycle. A word appears three
// cycles after it went in, from a register behind the RAM's own.
module gg_fifo #(
  parameter int unsigned         Width  = 8,
  parameter int unsigned         Depth  = 4,  // a power of two, at least 2
  parameter gg_ram_pkg::fabric_e Fabric = gg_ram_pkg::FabricAny
) (
  input  logic             clk_i,
  input  logic             rst_i,
  input  logic             in_valid_i,
  output logic             in_ready_o,
  input  logic [Width-1:0] in_data_i,
  output logic             out_valid_o,
  input  logic             out_ready_i,
  output logic [Width-1:0] out_data_o
);
  localparam int unsigned AddrBits = $clog2(Depth);

  if (Depth < 2 || Depth != 2 ** AddrBits) begin : g_bad_depth
    $fatal(1, "Depth is %0d, but it must be a power of two from 2 up", Depth);
  end

  logic [AddrBits-1:0] write_addr_q, read_addr_q;
  logic [AddrBits:0] stored;
  logic [Width-1:0] fetched;
  logic any_stored, fetched_q, push, fetch, present;

  assign in_ready_o = !stored[AddrBits];
  assign push       = in_valid_i && in_ready_o;
  assign present    = !out_valid_o || out_ready_i;
  assign fetch      = any_stored && (!fetched_q || present);

  gg_credits #(
    .Total  (Depth),
    .Initial(0)
  ) u_stored (
    .clk_i,
    .rst_i,
    .take_i (fetch),
    .extra_i(1'b0),
    .give_i (push),
    .count_o(stored),
    .any_o  (any_stored)
  );

  gg_ram #(
    .Width (Width),
    .Depth (Depth),
    .Fabric(Fabric)
  ) u_ram (
    .clk_i,
    .write_i     (push),
    .write_addr_i(write_addr_q),
    .write_data_i(in_data_i),
    .read_i      (fetch),
    .read_addr_i (read_addr_q),
    .read_data_o (fetched)
  );

  always_ff @(posedge clk_i) begin
    if (present && fetched_q) out_data_o <= fetched;
    if (rst_i) begin
      write_addr_q <= '0;
      read_addr_q  <= '0;
      fetched_q    <= 1'b0;
      out_valid_o  <= 1'b0;
    end else begin
      if (push) write_addr_q <= write_addr_q + 1'b1;
      if (fetch) read_addr_q <= read_addr_q + 1'b1;
      if (present) out_valid_o <= fetched_q;
      fetched_q <= any_stored || (fetched_q && !present);
    end
  end

`ifndef SYNTHESIS
  // A push that ignores in_ready_o shows as an offer that is withdrawn or changed.
  gg_stream_assertions #(.Width(Width)) u_in_assertions (
    .clk_i, .rst_i, .valid_i(in_valid_i), .ready_i(in_ready_o), .data_i(in_data_i)
  );
  gg_stream_assertions #(.Width(Width)) u_out_assertions (
    .clk_i, .rst_i, .valid_i(out_valid_o), .ready_i(out_ready_i), .data_i(out_data_o)
  );
`endif
endmodule
