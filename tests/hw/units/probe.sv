// One arithmetic unit behind a register, with its ports laid out as a row of words.
module probe
  import gg_format_pkg::*;
  import probe_pkg::*;
#(
  parameter unit_e       Unit  = UnitLanes,
  parameter arith_t      Arith = DefaultArith,
  parameter int unsigned Lanes = 1
) (
  input  logic    clk_i,
  input  row_t    row_i,
  output result_t row_o
);
  localparam int unsigned KWidth = Arith.k_width;
  localparam int unsigned Results = Unit == UnitLanes ? Lanes : 1;
  localparam int unsigned ResultBits = Unit inside {UnitConvert, UnitEpilogue} ? Arith.out.bits
                                                                               : Arith.acc.bits;
  typedef logic [Arith.a.bits-1:0] a_t;
  typedef logic [Arith.b.bits-1:0] b_t;
  typedef logic [Arith.acc.bits-1:0] acc_t;

  logic [Results-1:0][ResultBits-1:0] result;
  for (genvar i = 0; i < $size(row_o); i++) begin : g_result
    assign row_o[i] = 64'(result[i%Results]);
  end

  if (Unit == UnitProduct) begin : g_product
    a_t a;
    b_t b;
    acc_t product[1];
    always_ff @(posedge clk_i) a <= a_t'(row_i[0]);
    always_ff @(posedge clk_i) b <= b_t'(row_i[1]);
    gg_fp_mul #(.A(Arith.a), .B(Arith.b), .Product(Arith.acc)) u_unit (
      .clk_i, .a_i(a), .b_i(b), .product_o(product)
    );
    assign result = product[0];
  end else if (Unit == UnitOperator) begin : g_operator
    acc_t x, y;
    always_ff @(posedge clk_i) x <= acc_t'(row_i[0]);
    always_ff @(posedge clk_i) y <= acc_t'(row_i[1]);
    gg_operator #(.Op(Arith.reduce_op), .Format(Arith.acc)) u_unit (
      .clk_i, .x_i(x), .y_i(y), .result_o(result)
    );
  end else if (Unit == UnitConvert) begin : g_convert
    a_t value;
    always_ff @(posedge clk_i) value <= a_t'(row_i[0]);
    gg_convert #(.From(Arith.a), .To(Arith.out)) u_unit (.clk_i, .value_i(value), .value_o(result));
  end else if (Unit == UnitLanes) begin : g_lanes
    localparam int unsigned AccAt = 1 + KWidth + Lanes * KWidth;
    localparam int unsigned ABits = a_group_bits(Arith), BBits = b_group_bits(Arith);
    logic [KWidth-1:0] live, live_late;
    logic [ABits-1:0] a;
    logic [Lanes-1:0][BBits-1:0] b;
    logic [gg_lane_pkg::a_chain_bits(Arith)-1:0] a_operands;
    logic [Lanes*gg_lane_pkg::b_chain_bits(Arith)-1:0] b_operands;
    acc_t [Lanes-1:0] acc;

    always_ff @(posedge clk_i) begin
      automatic a_t [KWidth-1:0] a_elements;
      automatic b_t [KWidth-1:0] b_elements;
      live <= KWidth'(row_i[0]);
      for (int k = 0; k < KWidth; k++) a_elements[k] = a_t'(row_i[1+k]);
      a <= ABits'({row_i[AccAt+Lanes], a_elements});
      for (int i = 0; i < Lanes; i++) begin
        for (int k = 0; k < KWidth; k++) b_elements[k] = b_t'(row_i[1+(1+i)*KWidth+k]);
        b[i]   <= BBits'({row_i[AccAt+Lanes+1+i], b_elements});
        acc[i] <= acc_t'(row_i[AccAt+i]);
      end
    end
    gg_prepare #(.Arith(Arith), .IsB(1'b0), .Groups(1)) u_a (
      .clk_i, .live_i({KWidth{1'b1}}), .groups_i(a), .operands_o(a_operands)
    );
    gg_prepare #(.Arith(Arith), .IsB(1'b1), .Groups(Lanes)) u_b (
      .clk_i, .live_i(live), .groups_i(b), .operands_o(b_operands)
    );
    gg_delay #(.Width(KWidth), .Cycles(gg_lane_pkg::prepare_latency(Arith))) u_live (
      .clk_i, .data_i(live), .data_o(live_late)
    );
    gg_lanes #(.Arith(Arith), .Lanes(Lanes)) u_unit (
      .clk_i, .a_i(a_operands), .b_i(b_operands), .live_i(live_late), .acc_i(acc), .acc_o(result)
    );
  end else begin : g_epilogue
    gg_stage_pkg::settings_t settings;
    gg_stage_pkg::operands_t operands;
    acc_t acc;
    always_ff @(posedge clk_i) begin
      settings <= $bits(settings)'({row_i[0][$bits(steps_t)-1:0], row_i[1], row_i[2], 32'(row_i[3])});
      acc      <= acc_t'(row_i[4]);
      operands <= $bits(operands)'(
          {row_i[5], row_i[6], 32'(row_i[7]), 6'(row_i[8]), 32'(row_i[9]), 32'(row_i[10])});
    end
    gg_epilogue_lane #(.Arith(Arith)) u_unit (
      .clk_i, .settings_i(settings), .operands_i(operands), .value_i(acc), .value_o(result)
    );
  end
endmodule
