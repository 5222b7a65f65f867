// A two-word queue in registers. It cuts every path between its two sides, adds one cycle and
// moves a word a cycle.
module gg_skid #(
  parameter int unsigned Width = 8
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
  logic [Width-1:0] spare_q;  // holds a word while in_ready_o is low
  logic present;

  assign present = !out_valid_o || out_ready_i;

  always_ff @(posedge clk_i) begin
    if (present) out_data_o <= in_ready_o ? in_data_i : spare_q;
    if (in_ready_o) spare_q <= in_data_i;
    if (rst_i) begin
      in_ready_o  <= 1'b1;
      out_valid_o <= 1'b0;
    end else begin
      if (present) out_valid_o <= in_valid_i || !in_ready_o;
      in_ready_o <= present || (in_ready_o && !in_valid_i);
    end
  end

`ifndef SYNTHESIS
  gg_stream_assertions #(.Width(Width)) u_in_assertions (
    .clk_i, .rst_i, .valid_i(in_valid_i), .ready_i(in_ready_o), .data_i(in_data_i)
  );
  gg_stream_assertions #(.Width(Width)) u_out_assertions (
    .clk_i, .rst_i, .valid_i(out_valid_o), .ready_i(out_ready_i), .data_i(out_data_o)
  );
`endif
endmodule
