// A simple dual-port RAM with a registered read. No user reads a word in the cycle that writes it
// and then relies on the result, so synthesis may pick either behaviour.
module gg_ram #(
  parameter  int unsigned         Width    = 8,
  parameter  int unsigned         Depth    = 16,
  parameter  gg_ram_pkg::fabric_e Fabric   = gg_ram_pkg::FabricAny,
  localparam int unsigned         Words    = Depth > 1 ? Depth : 2,
  localparam int unsigned         AddrBits = $clog2(Words)
) (
  input  logic                clk_i,
  input  logic                write_i,
  input  logic [AddrBits-1:0] write_addr_i,
  input  logic [Width-1:0]    write_data_i,
  input  logic                read_i,
  input  logic [AddrBits-1:0] read_addr_i,
  output logic [Width-1:0]    read_data_o
);
  localparam gg_ram_pkg::style_e Style = gg_ram_pkg::style(Fabric, Depth, Width);

  // The branches differ only in the attribute, which not every tool lets a parameter give.
  if (Style == gg_ram_pkg::StyleDistributed) begin : g_distributed
    (* no_rw_check, ram_style = "distributed" *) logic [Width-1:0] words[Words];

    always_ff @(posedge clk_i) begin
      if (read_i) read_data_o <= words[read_addr_i];
      if (write_i) words[write_addr_i] <= write_data_i;
    end
  end else if (Style == gg_ram_pkg::StyleBlock) begin : g_block
    (* no_rw_check, ram_style = "block" *) logic [Width-1:0] words[Words];

    always_ff @(posedge clk_i) begin
      if (read_i) read_data_o <= words[read_addr_i];
      if (write_i) words[write_addr_i] <= write_data_i;
    end
  end else if (Style == gg_ram_pkg::StyleUltra) begin : g_ultra
    (* no_rw_check, ram_style = "ultra" *) logic [Width-1:0] words[Words];

    always_ff @(posedge clk_i) begin
      if (read_i) read_data_o <= words[read_addr_i];
      if (write_i) words[write_addr_i] <= write_data_i;
    end
  end else begin : g_auto
    (* no_rw_check *) logic [Width-1:0] words[Words];

    always_ff @(posedge clk_i) begin
      if (read_i) read_data_o <= words[read_addr_i];
      if (write_i) words[write_addr_i] <= write_data_i;
    end
  end
endmodule
