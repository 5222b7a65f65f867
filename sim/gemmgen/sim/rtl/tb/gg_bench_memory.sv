// The AXI4 slave ports. All behaviour is in memory.cpp; this only moves the signals.
module gg_bench_memory
  import gg_bench_pkg::*;
#(
  parameter int unsigned Ports    = 3,
  parameter int unsigned WordBits = 512
) (
  input  logic                  clk_i,
  input  logic                  rst_i,
  input  logic                  computing_i,  // for the watchdog and the progress report
  input  logic                  draining_i,
  input  logic                  arvalid_i[Ports],
  input  address_t              ar_i     [Ports],
  input  logic                  awvalid_i[Ports],
  input  address_t              aw_i     [Ports],
  input  logic                  wvalid_i [Ports],
  input  logic [  WordBits-1:0] wdata_i  [Ports],
  input  logic [WordBits/8-1:0] wstrb_i  [Ports],
  input  logic                  wlast_i  [Ports],
  input  logic [     Ports-1:0] rready_i,
  input  logic [     Ports-1:0] bready_i,
  output slave_t                slave_o  [Ports],
  output logic [  WordBits-1:0] rdata_o  [Ports]
);
  function automatic void offer(int port, bit write, address_t a);
    gg_address(port, write, a.addr, 32'(a.len), 32'(a.size), 32'(a.burst), 32'(a.lock),
               32'(a.cache));
  endfunction

  always @(posedge clk_i) begin
    automatic bit [MaxWordBits-1:0] word;
    for (int p = 0; p < Ports && !rst_i; p++) begin
      if (arvalid_i[p]) offer(p, 1'b0, ar_i[p]);
      if (awvalid_i[p]) offer(p, 1'b1, aw_i[p]);
      if (wvalid_i[p]) begin
        gg_write_data(p, MaxWordBits'(wdata_i[p]), (MaxWordBits / 8)'(wstrb_i[p]), wlast_i[p]);
      end
    end
    verdict <= verdict_t'(gg_clock(rst_i, 32'(rready_i), 32'(bready_i), computing_i, draining_i));
    for (int p = 0; p < Ports; p++) begin
      slave_o[p] <= slave_t'(gg_outputs(p, word));
      rdata_o[p] <= word[WordBits-1:0];
    end
  end

  for (genvar p = 0; p < Ports; p++) begin : gmem
    gg_handshake_checker #(.Width($bits(address_t))) AR (
      .clk_i, .rst_i, .valid_i(arvalid_i[p]), .ready_i(slave_o[p].arready), .data_i(ar_i[p])
    );
    gg_handshake_checker #(.Width($bits(address_t))) AW (
      .clk_i, .rst_i, .valid_i(awvalid_i[p]), .ready_i(slave_o[p].awready), .data_i(aw_i[p])
    );
    gg_handshake_checker #(.Width(WordBits + WordBits / 8 + 1)) W (
      .clk_i, .rst_i, .valid_i(wvalid_i[p]), .ready_i(slave_o[p].wready),
      .data_i({wlast_i[p], wstrb_i[p], wdata_i[p]})
    );
    gg_handshake_checker #(.Width(1)) R (
      .clk_i, .rst_i, .valid_i(slave_o[p].rvalid), .ready_i(rready_i[p]), .data_i(slave_o[p].rlast)
    );
    gg_handshake_checker #(.Width(2)) B (
      .clk_i, .rst_i, .valid_i(slave_o[p].bvalid), .ready_i(bready_i[p]), .data_i(slave_o[p].bresp)
    );
  end
endmodule
