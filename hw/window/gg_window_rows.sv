// Lists the rows of the result, and offers each once the rows of the image under it are stored.
// It prepares a row in six cycles, while the one before is worked on.
module gg_window_rows (
  input  logic                 clk_i,
  input  logic                 rst_i,
  input  gg_pkg::args_t        job_i,
  input  gg_window_pkg::plan_t plan_i,
  input  logic                 filter_stored_i,
  input  logic                 row_stored_i,
  output logic                 valid_o,
  input  logic                 ready_i,
  output gg_window_pkg::row_t  row_o
);
  import gg_window_pkg::*;

  gg_pkg::axis_t y;
  place_t top_q, next_top_q, bottom_q;
  entry_t item_corner_q, corner_q;
  rows_t item_start_q, stored_q, needed_q, first_kept_q;
  logic [31:0] results_left_q;  // in this item
  logic [15:0] needed_of_item_q, done_of_item_q;
  logic [3:0] settled_q;
  logic has_filter_q, has_rows_q, ends_item_q, listed_all_q, new_item_q;
  logic offers, offered_q, moves, in_last_item, unused;
  logic [1:0] unused_firsts;

  function automatic logic [15:0] clamped(place_t place, logic [15:0] height);
    return place[17] ? '0 : place[16:0] < 17'(height) ? place[15:0] : height;
  endfunction

  assign y      = job_i.image.y;
  assign unused = ^{job_i, plan_i, y};
  assign offers = settled_q[3] && !offered_q && has_rows_q && (!valid_o || ready_i);

  // ---- The row that is being prepared ----

  gg_countdown #(.Bits(8)) u_repeats (
    .clk_i, .rst_i(rst_i || new_item_q), .last_i(plan_i.last.repeat_y), .next_i(offered_q),
    .first_o(unused_firsts[0]), .last_o(moves)
  );
  gg_countdown u_items (
    .clk_i, .rst_i, .last_i(plan_i.last.item), .next_i(offered_q && ends_item_q),
    .first_o(unused_firsts[1]), .last_o(in_last_item)
  );

  always_ff @(posedge clk_i) begin
    if (rst_i || (offered_q && ends_item_q)) begin
      top_q          <= -place_t'(y.pad);
      results_left_q <= job_i.extent.n;
    end else if (offered_q) begin
      top_q          <= next_top_q;
      results_left_q <= results_left_q - 32'(job_i.image.out_width);
    end

    if (new_item_q) corner_q <= item_corner_q;
    else if (offered_q && moves) corner_q <= corner_q + plan_i.stride_y;

    if (rst_i) begin
      item_corner_q <= plan_i.corner;
      {item_start_q, listed_all_q} <= '0;
    end else if (offered_q && ends_item_q) begin
      item_corner_q <= item_corner_q + plan_i.item_entries;
      item_start_q  <= item_start_q + rows_t'(plan_i.height);
      listed_all_q  <= in_last_item;
    end

    new_item_q <= rst_i || (offered_q && ends_item_q);
    offered_q  <= !rst_i && offers;
    settled_q  <= rst_i || offered_q || listed_all_q ? '0 : {settled_q[2:0], 1'b1};
  end

  // ---- What it needs and what it leaves, each line a cycle after the one before ----

  always_ff @(posedge clk_i) begin
    bottom_q    <= top_q + place_t'(plan_i.reach) + 1'b1;
    next_top_q  <= moves && !is_past_any_image(top_q) ? top_q + place_t'(y.stride) : top_q;
    ends_item_q <= results_left_q[31:16] == 0 && results_left_q[15:0] <= job_i.image.out_width;

    needed_of_item_q <= clamped(bottom_q, plan_i.height);
    done_of_item_q   <= ends_item_q ? plan_i.height : clamped(next_top_q, plan_i.height);

    needed_q     <= item_start_q + rows_t'(needed_of_item_q);
    first_kept_q <= item_start_q + rows_t'(done_of_item_q);

    has_rows_q <= has_filter_q && signed'(stored_q - needed_q) >= 0;
  end

  always_ff @(posedge clk_i) begin
    if (offers) begin
      row_o <= '{
          top: top_q,
          corner: corner_q,
          first_kept: first_kept_q,
          ends_job: ends_item_q && in_last_item
      };
    end
    if (rst_i) begin
      has_filter_q        <= !job_i.image.operation.depthwise;
      {stored_q, valid_o} <= '0;
    end else begin
      if (filter_stored_i) has_filter_q <= 1'b1;
      if (row_stored_i) stored_q <= stored_q + 1'b1;
      valid_o <= offers || (valid_o && !ready_i);
    end
  end
endmodule
