// gg_fifo gives back every word, unchanged and in order, whatever its two sides do. The solver
// picks any one word to follow, so what holds for it holds for all. The assertions of the queue's
// output and of its counter are proved as well.
module gg_fifo_proof #(
  parameter int unsigned Width = 2,
  parameter int unsigned Depth = 4
) (
  input logic             clk_i,
  input logic             rst_i,
  input logic             in_valid_i,
  input logic [Width-1:0] in_data_i,
  input logic             out_ready_i,
  input logic             follow_i
);
  typedef logic [$clog2(Depth)+1:0] count_t;

  logic [Width-1:0] out_data_o, followed_q;
  logic in_ready_o, out_valid_o, push, pop, following_q, was_reset = 1'b0;
  count_t held_q, ahead_q;  // words inside, and those of them ahead of the followed one
  logic [1:0] waited_q;  // cycles for which a word has been inside with none on offer

  gg_fifo #(.Width(Width), .Depth(Depth)) u_fifo (
    .clk_i, .rst_i, .in_valid_i, .in_ready_o, .in_data_i, .out_valid_o, .out_ready_i, .out_data_o
  );

  assign push = in_valid_i && in_ready_o;
  assign pop  = out_valid_o && out_ready_i;

  always_ff @(posedge clk_i) begin
    was_reset <= was_reset || rst_i;
    held_q    <= held_q + count_t'(push) - count_t'(pop);
    waited_q  <= held_q != 0 && !out_valid_o ? waited_q + 1'b1 : '0;
    if (!following_q) begin
      following_q <= push && follow_i;
      followed_q  <= in_data_i;
      ahead_q     <= held_q - count_t'(pop);
    end else if (pop) begin
      following_q <= ahead_q != 0;
      ahead_q     <= ahead_q - 1'b1;
    end
    if (rst_i) {held_q, waited_q, following_q} <= '0;
  end

  // Where the followed word must be, for the induction.
  count_t in_registers;
  logic [$clog2(Depth)-1:0] followed_addr, ram_span;

  assign in_registers  = count_t'(out_valid_o) + count_t'(u_fifo.fetched_q);
  assign followed_addr = u_fifo.read_addr_q + $clog2(Depth)'(ahead_q - in_registers);
  assign ram_span      = u_fifo.write_addr_q - u_fifo.read_addr_q;

  always_comb begin
    assert (was_reset == u_fifo.u_stored.was_reset_q);
    if (was_reset) begin
      invents_nothing : assert (!out_valid_o || held_q != 0);
      takes_its_depth : assert (in_ready_o || held_q >= Depth);
      keeps_order : assert (!(following_q && ahead_q == 0 && out_valid_o) || out_data_o == followed_q);
      offers_in_time : assert (waited_q <= 2 && (waited_q < 2 || out_valid_o));

      assert (u_fifo.stored <= Depth && u_fifo.any_stored == (u_fifo.stored != 0));
      assert (held_q == count_t'(u_fifo.stored) + in_registers);
      assert (ram_span == $clog2(Depth)'(u_fifo.stored));
      assert (waited_q != 1 || in_registers != 0);
      if (following_q) begin
        assert (ahead_q < held_q);
        if (ahead_q >= in_registers) assert (u_fifo.u_ram.g_auto.words[followed_addr] == followed_q);
        else if (ahead_q == count_t'(out_valid_o)) assert (u_fifo.fetched == followed_q);
      end
    end
  end
endmodule
