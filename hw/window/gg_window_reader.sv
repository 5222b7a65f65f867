// Asks for a depthwise filter on B's port, and then for every row of every image on A's.
//
// A row is asked for only when the line buffer has room for all of it, so its words need no queue.
// No more than read_depth are on their way, or the writes would wait long for a shared bank.
module gg_window_reader #(
  parameter gg_pkg::shape_t Shape = gg_pkg::DefaultShape
) (
  input  logic                 clk_i,
  input  logic                 rst_i,
  input  gg_pkg::args_t        job_i,
  input  gg_window_pkg::plan_t plan_i,
  input  gg_window_pkg::rows_t first_kept_i,  // the rows before it may be overwritten
  input  logic                 arrives_i,     // a word of an image
  output logic                 done_o,        // every row has arrived

  output logic                 a_valid_o,
  input  logic                 a_ready_i,
  output logic                 b_valid_o,
  input  logic                 b_ready_i,
  output gg_pkg::burst_t       ar_o
);
  import gg_window_pkg::*;

  localparam int unsigned Depth = Shape.read_depth;
  localparam int unsigned LenBits = $clog2(Shape.read_burst);
  localparam int unsigned WordBits = $clog2(gg_format_pkg::larger(
      LineEntries * entry_channels(Shape), Shape.lanes * Shape.inner_m
  ) / Shape.bus_bytes);

  // ---- Blocks. They are taken at most every other cycle, so the flags may lag by one. ----

  logic [63:0] item_addr_q, row_addr_q, next_item_addr, next_row_addr;
  logic [31:0] pitch_q;
  logic [EntryBits:0] fresh_entries_q;  // those that no row has had yet
  rows_t reused_q;
  logic filter_next_q, new_item_q, is_dense_q, has_fresh_q, has_freed_q, asked_all_q;
  logic row_valid, block_ready, takes_row, ends_item, in_last_item, unused;
  logic [1:0] unused_firsts;

  assign unused    = ^{job_i, plan_i};
  assign row_valid = !asked_all_q && (has_fresh_q || has_freed_q);
  assign takes_row = row_valid && block_ready && !filter_next_q;

  gg_countdown #(.Bits(16)) u_rows (
    .clk_i, .rst_i, .last_i(plan_i.last.image_row), .next_i(takes_row),
    .first_o(unused_firsts[0]), .last_o(ends_item)
  );
  gg_countdown u_items (
    .clk_i, .rst_i, .last_i(plan_i.last.item), .next_i(takes_row && ends_item),
    .first_o(unused_firsts[1]), .last_o(in_last_item)
  );
  gg_address_sum u_item (.addr_i(item_addr_q), .step_i(job_i.a.stride), .sum_o(next_item_addr));
  gg_address_sum u_row (.addr_i(row_addr_q), .step_i(job_i.image.pitch), .sum_o(next_row_addr));

  always_ff @(posedge clk_i) begin
    is_dense_q   <= job_i.a.pitch == plan_i.last_word + 1;
    has_fresh_q  <= fresh_entries_q >= plan_i.row_entries;
    has_freed_q  <= reused_q != first_kept_i;
    new_item_q   <= !rst_i && takes_row && ends_item;

    if (block_ready) pitch_q <= filter_next_q ? job_i.b.pitch : job_i.a.pitch;
    if (rst_i || new_item_q) row_addr_q <= item_addr_q;
    else if (takes_row) row_addr_q <= next_row_addr;

    if (rst_i) begin
      filter_next_q   <= job_i.image.operation.depthwise;
      asked_all_q     <= plan_i.height == 0;
      item_addr_q     <= job_i.a.base;
      fresh_entries_q <= (EntryBits + 1)'(LineEntries);
      reused_q        <= '0;
    end else begin
      if (block_ready) filter_next_q <= 1'b0;
      if (takes_row && ends_item && in_last_item) asked_all_q <= 1'b1;
      if (takes_row && ends_item) item_addr_q <= next_item_addr;
      if (takes_row && has_fresh_q) fresh_entries_q <= fresh_entries_q - plan_i.row_entries;
      if (takes_row && !has_fresh_q) reused_q <= reused_q + 1'b1;
    end
  end

  // ---- Bursts ----

  gg_pkg::burst_t burst;
  logic [$clog2(Depth):0] room;
  logic [WordBits-1:0] last_run_word;
  logic [15:0] last_run;
  logic burst_valid, burst_is_filter, burst_ends_block, in_last_row, has_room, asks;
  logic request_valid, request_ready, request_is_filter, arrived_q, sent_all_q;
  logic unused_ends_row, unused_any_room;

  // A row is one run of words, unless its pixels are slices of wider ones.
  assign last_run      = is_dense_q ? '0 : plan_i.last.image_column;
  assign last_run_word = WordBits'(is_dense_q ? plan_i.last_row_word : plan_i.last_word);

  gg_block_bursts #(
    .BusBytes(Shape.bus_bytes),
    .MaxBurst(Shape.read_burst),
    .RowBits (16),
    .WordBits(WordBits),
    .TagBits (2)
  ) u_bursts (
    .clk_i,
    .rst_i,
    .pitch_i          (pitch_q),
    .block_valid_i    (filter_next_q || row_valid),
    .block_ready_o    (block_ready),
    .block_addr_i     (filter_next_q ? job_i.b.base : row_addr_q),
    .block_last_row_i (filter_next_q ? plan_i.last.weight : last_run),
    .block_last_word_i(filter_next_q ? WordBits'(plan_i.last_word) : last_run_word),
    .block_tag_i      ({filter_next_q, ends_item && in_last_item}),
    .burst_valid_o    (burst_valid),
    .burst_ready_i    (has_room && request_ready),
    .burst_o          (burst),
    .ends_row_o       (unused_ends_row),
    .ends_block_o     (burst_ends_block),
    .tag_o            ({burst_is_filter, in_last_row})
  );

  assign has_room = room >> LenBits != 0;  // for the longest burst
  assign asks     = burst_valid && !burst_is_filter && has_room && request_ready;

  gg_credits #(
    .Total   (Depth),
    .TakeBits(LenBits)
  ) u_room (
    .clk_i,
    .rst_i,
    .take_i (asks),
    .extra_i(burst.len[LenBits-1:0]),
    .give_i (arrived_q),
    .count_o(room),
    .any_o  (unused_any_room)
  );

  gg_skid #(
    .Width($bits(burst) + 1)
  ) u_requests (
    .clk_i,
    .rst_i,
    .in_valid_i (burst_valid && has_room),
    .in_ready_o (request_ready),
    .in_data_i  ({burst_is_filter, burst}),
    .out_valid_o(request_valid),
    .out_ready_i(request_is_filter ? b_ready_i : a_ready_i),
    .out_data_o ({request_is_filter, ar_o})
  );

  assign a_valid_o = request_valid && !request_is_filter && !rst_i;
  assign b_valid_o = request_valid && request_is_filter && !rst_i;

  always_ff @(posedge clk_i) begin
    arrived_q <= !rst_i && arrives_i;
    done_o    <= !rst_i && sent_all_q && 32'(room) == Depth;
    if (rst_i) sent_all_q <= plan_i.height == 0;
    else if (asks && burst_ends_block && in_last_row) sent_all_q <= 1'b1;
  end
endmodule
