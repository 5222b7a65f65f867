// Cuts the table's bus words into the lines of four entries that gg_stage_table stores.
module gg_table_loader #(
  parameter int unsigned BusBytes = 16
) (
  input  logic                        clk_i,
  input  logic                        rst_i,
  input  logic                        valid_i,
  output logic                        ready_o,
  input  logic [BusBytes/4-1:0][31:0] word_i,
  output gg_stage_pkg::table_write_t  write_o,
  output logic                        loaded_o
);
  localparam int unsigned PerWord = BusBytes / 4;

  logic [6:0] lines_q;

  assign ready_o  = (32'(lines_q) + 1) % PerWord == 0;
  assign loaded_o = lines_q[6];

  always_ff @(posedge clk_i) begin
    write_o <= '{valid: valid_i, line: lines_q[5:0], entries: word_i[32'(lines_q)%PerWord]};
    if (rst_i) lines_q <= '0;
    else if (valid_i) lines_q <= lines_q + 1'b1;
  end
endmodule
