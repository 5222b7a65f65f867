// Shifts a value left until its top bit is set, but by no more than a limit, in 2 cycles.
//
// The shift is found as it is made, one bit of it per step, largest first.
module gg_fp_normalize #(
  parameter  int unsigned Width = 24,
  localparam int unsigned Steps = $clog2(Width)
) (
  input  logic             clk_i,
  input  logic [Width-1:0] value_i,
  input  logic             limited_i,  // whether limit_i applies
  input  logic [Steps-1:0] limit_i,
  output logic [Width-1:0] value_o,
  output logic [Steps-1:0] shift_o
);
  localparam int unsigned FineSteps = (Steps + 1) / 2;  // those of the second cycle

  logic [Width-1:0] coarse_d, coarse_q, fine;
  logic [Steps-1:0] coarse_shift_d, coarse_shift_q, fine_shift;
  logic [FineSteps-1:0] limit_q;
  // The limit binds only while the shift so far equals its leading bits.
  logic coarse_bound_d, coarse_bound_q, fine_bound;

  always_comb begin
    coarse_d       = value_i;
    coarse_shift_d = '0;
    coarse_bound_d = limited_i;
    for (int step = Steps - 1; step >= int'(FineSteps); step--) begin
      logic take;
      take = coarse_d >> (Width - 2 ** step) == '0 && (!coarse_bound_d || limit_i[step]);
      coarse_d = take ? coarse_d << 2 ** step : coarse_d;
      coarse_shift_d |= Steps'(take) << step;
      coarse_bound_d &= take == limit_i[step];
    end
  end

  always_comb begin
    fine       = coarse_q;
    fine_shift = coarse_shift_q;
    fine_bound = coarse_bound_q;
    for (int step = FineSteps - 1; step >= 0; step--) begin
      logic take;
      take = fine >> (Width - 2 ** step) == '0 && (!fine_bound || limit_q[step]);
      fine = take ? fine << 2 ** step : fine;
      fine_shift |= Steps'(take) << step;
      fine_bound &= take == limit_q[step];
    end
  end

  always_ff @(posedge clk_i) begin
    value_o        <= fine;
    shift_o        <= fine_shift;
    coarse_q       <= coarse_d;
    coarse_shift_q <= coarse_shift_d;
    coarse_bound_q <= coarse_bound_d;
    limit_q        <= limit_i[FineSteps-1:0];
  end
endmodule
