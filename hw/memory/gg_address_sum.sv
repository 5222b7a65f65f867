// An address plus a step that is much shorter. Above the step's bits the address can only gain one,
// so that part is counted up beside the addition, and no carry runs through all 64 bits.
module gg_address_sum #(
  parameter int unsigned StepBits = 32
) (
  input  logic [63:0]         addr_i,
  input  logic [StepBits-1:0] step_i,
  output logic [63:0]         sum_o
);
  logic [63:StepBits] high;
  logic [StepBits-1:0] low;
  logic carry;

  assign {carry, low} = {1'b0, addr_i[StepBits-1:0]} + {1'b0, step_i};
  assign high = addr_i[63:StepBits];
  assign sum_o = {carry ? high + 1'b1 : high, low};
endmodule
