// Puts the checkers into the design.

// ---- Both sides of every queue. A push into a full one shows as an offer that is withdrawn. ----

bind gg_fifo gg_handshake_checker #(.Width(Width)) watch_in (
  .clk_i, .rst_i, .valid_i(in_valid_i), .ready_i(in_ready_o), .data_i(in_data_i)
);
bind gg_fifo gg_handshake_checker #(.Width(Width)) watch_out (
  .clk_i, .rst_i, .valid_i(out_valid_o), .ready_i(out_ready_i), .data_i(out_data_o)
);
bind gg_skid gg_handshake_checker #(.Width(Width)) watch_in (
  .clk_i, .rst_i, .valid_i(in_valid_i), .ready_i(in_ready_o), .data_i(in_data_i)
);
bind gg_skid gg_handshake_checker #(.Width(Width)) watch_out (
  .clk_i, .rst_i, .valid_i(out_valid_o), .ready_i(out_ready_i), .data_i(out_data_o)
);

// ---- The parts that make streams ----

bind gg_tile_walker gg_handshake_checker #(.Width(RowBits + ColBits)) watch_out (
  .clk_i, .rst_i, .valid_i(valid_o), .ready_i(ready_i), .data_i({last_row_o, last_col_o})
);
bind gg_tile_addresser gg_handshake_checker #(.Width(64)) watch_out (
  .clk_i, .rst_i, .valid_i(valid_o), .ready_i(ready_i), .data_i(addr_o)
);
bind gg_operand_blocks gg_handshake_checker #(.Width(64 + WordBits)) watch_out (
  .clk_i, .rst_i, .valid_i(valid_o), .ready_i(ready_i), .data_i({addr_o, last_word_o})
);
bind gg_slicer gg_handshake_checker #(.Width(Width)) watch_out (
  .clk_i, .rst_i, .valid_i(out_valid_o), .ready_i(out_ready_i), .data_i(out_data_o)
);
bind gg_transposer gg_handshake_checker #(.Width($bits(out_data_o))) watch_out (
  .clk_i, .rst_i, .valid_i(out_valid_o), .ready_i(out_ready_i), .data_i(out_data_o)
);
bind gg_burst_splitter gg_handshake_checker #(.Width(AddrBits + WordBits)) watch_in (
  .clk_i, .rst_i, .valid_i(in_valid_i), .ready_i(in_ready_o), .data_i({in_addr_i, in_last_word_i})
);
bind gg_burst_splitter gg_handshake_checker #(.Width(AddrBits + LenBits)) watch_out (
  .clk_i, .rst_i, .valid_i(out_valid_o), .ready_i(out_ready_i), .data_i({out_addr_o, out_len_o})
);

// ---- Credits ----

bind gg_credits gg_credit_checker #(.Total(Total), .Initial(Initial)) watch_credits (
  .clk_i, .rst_i, .give_i, .count_i(int'(count_o)), .taken_i(take_i ? int'(extra_i) + 1 : 0)
);

// ---- The streams between the core's parts ----

bind gg_core gg_handshake_checker #(.Width($bits(a_beat))) watch_a (
  .clk_i, .rst_i(compute_rst_i), .valid_i(a_valid), .ready_i(a_ready), .data_i(a_beat)
);
bind gg_core gg_handshake_checker #(.Width($bits(b_beat))) watch_b (
  .clk_i, .rst_i(compute_rst_i), .valid_i(b_valid), .ready_i(b_ready), .data_i(b_beat)
);
bind gg_core gg_handshake_checker #(.Width($bits(step_last_word) + 2)) watch_step (
  .clk_i, .rst_i(compute_rst_i), .valid_i(step_valid), .ready_i(step_ready),
  .data_i({step_first, step_last, step_last_word})
);
bind gg_core gg_handshake_checker #(.Width($bits(sums))) watch_sums (
  .clk_i, .rst_i(store_rst_i), .valid_i(sums_valid), .ready_i(sums_ready), .data_i(sums)
);

// ---- The accumulators ----

// A word's sum is fetched map_latency - 1 cycles after it enters the chain, and written
// map_latency + reduce_latency + 1 cycles after.
bind gg_array gg_hazard_checker #(
  .AddrBits(SumBits), .Distance(Arith.reduce_latency + 3)
) watch_hazard (
  .clk_i, .rst_i, .reads_i((keep_i || enqueue_i != 0) && !first_i), .writes_i(keep_i),
  .addr_i(sum_addr_i)
);

// ---- The traces, numbered as in streams.py ----

bind gg_core gg_stream_recorder #(.Stream(0), .Width($bits(a_beat))) record_a (
  .clk_i, .rst_i(compute_rst_i), .valid_i(a_valid && a_ready), .data_i(a_beat)
);
bind gg_core gg_stream_recorder #(.Stream(1), .Width($bits(b_word)), .DataLags(1)) record_b (
  .clk_i, .rst_i(compute_rst_i), .valid_i(keep || enqueue != 0), .data_i(b_word)
);
bind gg_drain gg_stream_recorder #(.Stream(2), .Width(DrainBits)) record_drain (
  .clk_i, .rst_i, .valid_i(drain_valid_i), .data_i(u_words.in_data_i)
);
