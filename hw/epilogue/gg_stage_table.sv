// Replaces a byte by its entry in the table. Each lane has a copy, which is written four entries at
// a time before the call's first value arrives.
module gg_stage_table
  import gg_format_pkg::*;
  import gg_stage_pkg::*;
#(
  parameter gg_ram_pkg::fabric_e Fabric = gg_ram_pkg::FabricAny
) (
  input  logic       clk_i,
  input  settings_t  settings_i,
  input  operands_t  operands_i,
  input  logic [7:0] value_i,
  output logic [7:0] value_o
);
  logic unused;
  assign unused = ^{settings_i, operands_i};

  logic [3:0][7:0] entries;
  logic [7:0] value_q;

  gg_ram #(.Width(32), .Depth(64), .Fabric(Fabric)) u_copy (
    .clk_i,
    .write_i     (operands_i.table_write.valid),
    .write_addr_i(operands_i.table_write.line),
    .write_data_i(operands_i.table_write.entries),
    .read_i      (1'b1),
    .read_addr_i (value_i[7:2]),
    .read_data_o (entries)
  );

  always_ff @(posedge clk_i) begin
    value_q <= value_i;
    value_o <= settings_i.steps.lookup ? entries[value_q[1:0]] : value_q;
  end
endmodule
