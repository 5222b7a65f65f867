// Hands out a wide word as Slices narrow ones, lowest first. The last word of a row may be short.
module gg_slicer #(
  parameter  int unsigned Width     = 8,
  parameter  int unsigned Slices    = 4,
  localparam int unsigned SliceBits = Slices > 1 ? $clog2(Slices) : 1
) (
  input  logic                         clk_i,
  input  logic                         rst_i,
  input  logic                         in_valid_i,
  output logic                         in_ready_o,
  input  logic [Slices-1:0][Width-1:0] in_data_i,
  input  logic                         in_ends_row_i,
  input  logic [SliceBits-1:0]         in_last_slice_i,  // of the row's last word
  output logic                         out_valid_o,
  input  logic                         out_ready_i,
  output logic [Width-1:0]             out_data_o,
  output logic                         out_ends_row_o
);
  logic [SliceBits-1:0] slice_q, slice;
  logic ends_word;

  assign slice          = Slices > 1 ? slice_q : '0;
  assign out_ends_row_o = in_ends_row_i && (Slices == 1 || slice == in_last_slice_i);
  assign ends_word      = out_ends_row_o || slice == SliceBits'(Slices - 1);
  assign in_ready_o     = out_ready_i && ends_word;
  assign out_valid_o    = in_valid_i;
  assign out_data_o     = in_data_i[slice];

  always_ff @(posedge clk_i) begin
    if (rst_i) slice_q <= '0;
    else if (in_valid_i && out_ready_i) slice_q <= ends_word ? '0 : slice_q + 1'b1;
  end

`ifndef SYNTHESIS
  gg_stream_assertions #(.Width(Width)) u_out_assertions (
    .clk_i, .rst_i, .valid_i(out_valid_o), .ready_i(out_ready_i), .data_i(out_data_o)
  );
`endif
endmodule
