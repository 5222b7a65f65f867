// A right shift that keeps, in the lowest bit, whether anything was shifted out. Combinational.
module gg_fp_shift_right #(
  parameter  int unsigned Width = 27,
  localparam int unsigned Steps = $clog2(Width)
) (
  input  logic [Width-1:0] value_i,
  input  logic [Steps-1:0] shift_i,
  output logic [Width-1:0] value_o
);
  logic sticky;
  assign sticky  = (value_i & ~({Width{1'b1}} << shift_i)) != '0;
  assign value_o = value_i >> shift_i | Width'(sticky);
endmodule
