// Three stream blocks, each wired straight to the next. ../perceptron.py generates them.
module perceptron (
  input  logic        ap_clk,
  input  logic        ap_rst_n,

  input  logic        s_axis_a_TVALID,
  output logic        s_axis_a_TREADY,
  input  logic [63:0] s_axis_a_TDATA,
  input  logic        s_axis_a_TUSER,
  input  logic        s_axis_a_TLAST,

  output logic        m_axis_c_TVALID,
  input  logic        m_axis_c_TREADY,
  output logic [63:0] m_axis_c_TDATA,
  output logic        m_axis_c_TUSER,
  output logic        m_axis_c_TLAST
);
  logic [63:0] data[2];
  logic valid[2], ready[2], user[2], last[2];

  first u_first (
    .ap_clk,
    .ap_rst_n,
    .s_axis_a_TVALID,
    .s_axis_a_TREADY,
    .s_axis_a_TDATA,
    .s_axis_a_TUSER,
    .s_axis_a_TLAST,
    .s_axis_a_TKEEP ('1),
    .s_axis_a_TSTRB ('1),
    .m_axis_c_TVALID(valid[0]),
    .m_axis_c_TREADY(ready[0]),
    .m_axis_c_TDATA (data[0]),
    .m_axis_c_TUSER (user[0]),
    .m_axis_c_TLAST (last[0]),
    .m_axis_c_TKEEP (),
    .m_axis_c_TSTRB ()
  );

  second u_second (
    .ap_clk,
    .ap_rst_n,
    .s_axis_a_TVALID(valid[0]),
    .s_axis_a_TREADY(ready[0]),
    .s_axis_a_TDATA (data[0]),
    .s_axis_a_TUSER (user[0]),
    .s_axis_a_TLAST (last[0]),
    .s_axis_a_TKEEP ('1),
    .s_axis_a_TSTRB ('1),
    .m_axis_c_TVALID(valid[1]),
    .m_axis_c_TREADY(ready[1]),
    .m_axis_c_TDATA (data[1]),
    .m_axis_c_TUSER (user[1]),
    .m_axis_c_TLAST (last[1]),
    .m_axis_c_TKEEP (),
    .m_axis_c_TSTRB ()
  );

  third u_third (
    .ap_clk,
    .ap_rst_n,
    .s_axis_a_TVALID(valid[1]),
    .s_axis_a_TREADY(ready[1]),
    .s_axis_a_TDATA (data[1]),
    .s_axis_a_TUSER (user[1]),
    .s_axis_a_TLAST (last[1]),
    .s_axis_a_TKEEP ('1),
    .s_axis_a_TSTRB ('1),
    .m_axis_c_TVALID,
    .m_axis_c_TREADY,
    .m_axis_c_TDATA,
    .m_axis_c_TUSER,
    .m_axis_c_TLAST,
    .m_axis_c_TKEEP (),
    .m_axis_c_TSTRB ()
  );
endmodule
