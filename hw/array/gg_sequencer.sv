// Decides what enters the head of the chain in each cycle. It issues only what cannot block, so
// the PEs need neither counters nor a ready signal.
//
// A round is one element of A for every PE; a row is the words of B that meet that round. Each PE
// stages one round while it computes with the one before, so a round hides behind a row exactly
// when the feed rule holds. A row starts once it has
//   - its step's row of B and its round of A,
//   - the row's sums of the step before, written back (all but the first step), and
//   - a free row in the drain queues (the last step),
// and then runs without a gap. Outputs to the chain are registered, one cycle after `word_o`.
module gg_sequencer #(
  parameter  gg_pkg::shape_t Shape     = gg_pkg::DefaultShape,
  parameter  int unsigned    KWidth    = 1,
  parameter  int unsigned    Hazard    = 4,  // least cycles between two uses of one sum
  parameter  bit             FullRows  = 1'b0,  // every row has inner_m words
  localparam int unsigned    Groups    = Shape.pes / Shape.a_width,
  localparam int unsigned    Banks     = Shape.drain_elements / Shape.lanes,
  localparam int unsigned    RowWords  = Shape.drain_words,
  localparam int unsigned    GroupBits = gg_pkg::index_bits(Groups),
  localparam int unsigned    WordBits  = gg_pkg::index_bits(Shape.inner_m),
  localparam int unsigned    SumBits   = gg_pkg::index_bits(Shape.inner_n * Shape.inner_m),
  localparam int unsigned    QueueBits = gg_pkg::index_bits(Shape.drain_rows * RowWords)
) (
  input  logic                 clk_i,
  input  logic                 rst_i,

  input  logic                 a_valid_i,
  output logic                 a_ready_o,
  input  logic                 a_ends_step_i,
  input  logic                 a_ends_job_i,

  input  logic                 step_valid_i,
  output logic                 step_ready_o,
  input  logic [WordBits-1:0]  step_last_word_i,
  input  logic                 step_first_i,
  input  logic                 step_last_i,
  input  logic [KWidth-1:0]    step_live_i,
  output logic [WordBits-1:0]  word_o,         // to read from the row buffer

  input  logic                 row_drained_i,
  output logic                 row_queued_o,   // a row of finished sums may be drained

  output logic                 send_a_o,
  output logic [GroupBits-1:0] a_group_o,      // the a_width PEs that the beat is for
  output logic                 new_row_o,
  output logic                 first_o,        // start from the identity
  output logic [KWidth-1:0]    live_o,
  output logic [SumBits-1:0]   sum_addr_o,
  output logic                 keep_o,         // write the new sums back
  output logic [Banks-1:0]     enqueue_o,      // or to this bank of the drain queue
  output logic [QueueBits-1:0] queue_addr_o,

  output gg_pkg::activity_e    activity_o
);
  typedef struct packed {
    logic step;
    logic job;
  } ends_t;

  logic [GroupBits-1:0] group_q;
  logic [SumBits-1:0] sum_addr_q;
  logic [QueueBits-1:0] queue_row_q;
  logic staged_q, in_row_q, at_last_word_q, started_q, finished_q;
  logic send_a, ends_round, written_back, sums_ready, queue_free;
  logic hazard_free, drain_free, start_row, issue, ends_row, announces;
  ends_t staged_ends_q, row_ends_q, row_ends;

  assign hazard_free  = step_first_i || sums_ready;
  assign drain_free   = !step_last_i || queue_free;
  assign start_row    = !in_row_q && step_valid_i && staged_q && hazard_free && drain_free;
  assign issue        = in_row_q || start_row;
  assign ends_row     = in_row_q ? at_last_word_q : step_last_word_i == 0;
  assign row_ends     = in_row_q ? row_ends_q : staged_ends_q;
  assign step_ready_o = issue && ends_row && row_ends.step;

  // A row runs without a gap, so if its length is known, the drain can follow right behind it.
  assign announces    = FullRows ? word_o == WordBits'(Shape.inner_m - RowWords) : ends_row;

  // The next round may follow in the very cycle that a row takes the staged one.
  assign a_ready_o    = !staged_q || start_row;
  assign send_a       = a_valid_i && a_ready_o;
  assign ends_round   = a_ends_step_i || group_q == GroupBits'(Groups - 1);

  always_ff @(posedge clk_i) begin
    if (a_ready_o) staged_ends_q <= '{step: a_ends_step_i, job: a_ends_job_i};
    row_ends_q     <= row_ends;
    at_last_word_q <= word_o + 1'b1 == step_last_word_i;  // if the row goes on
    if (rst_i) begin
      {group_q, staged_q, in_row_q, word_o, sum_addr_q, queue_row_q} <= '0;
      {started_q, finished_q} <= '0;
    end else begin
      if (send_a) group_q <= ends_round ? '0 : group_q + 1'b1;
      if (a_ready_o) staged_q <= a_valid_i && ends_round;
      if (issue) begin
        in_row_q   <= !ends_row;
        word_o     <= ends_row ? '0 : word_o + 1'b1;
        sum_addr_q <= ends_row && row_ends.step ? '0 : sum_addr_q + 1'b1;
        started_q  <= 1'b1;
        finished_q <= ends_row && row_ends.job;
      end
      if (issue && ends_row && step_last_i) begin
        queue_row_q <= queue_row_q == QueueBits'((Shape.drain_rows - 1) * RowWords) ? '0 :
                       queue_row_q + QueueBits'(RowWords);
      end
    end
  end

  // Rows return in the order they left, so one count tells whether the next one's sums are back.
  // It holds for every tile shape and whatever else stalls the array.
  gg_pulse_delay #(
    .Cycles(Hazard - 1)
  ) u_write_back (
    .clk_i,
    .rst_i,
    .pulse_i(start_row && !step_last_i),
    .pulse_o(written_back)
  );

  gg_tokens #(
    .Total  (Shape.inner_n),
    .Initial(0)
  ) u_ready_rows (
    .clk_i,
    .rst_i,
    .take_i(start_row && !step_first_i),
    .give_i(written_back),
    .any_o (sums_ready)
  );

  gg_tokens #(
    .Total(Shape.drain_rows)
  ) u_queue_rows (
    .clk_i,
    .rst_i,
    .take_i(start_row && step_last_i),
    .give_i(row_drained_i),
    .any_o (queue_free)
  );

  always_ff @(posedge clk_i) begin
    send_a_o     <= !rst_i && send_a;
    a_group_o    <= group_q;
    new_row_o    <= start_row;
    first_o      <= step_first_i;
    live_o       <= step_live_i;
    sum_addr_o   <= sum_addr_q;
    keep_o       <= !rst_i && issue && !step_last_i;
    enqueue_o    <= Banks'({!rst_i && issue && step_last_i}) << (32'(word_o) % Banks);
    queue_addr_o <= queue_row_q + QueueBits'({32'(word_o) / Banks});
    row_queued_o <= !rst_i && issue && announces && step_last_i;

    if (rst_i) activity_o <= gg_pkg::Fill;
    else if (issue) activity_o <= gg_pkg::Compute;
    else if (!started_q) activity_o <= gg_pkg::Fill;
    else if (finished_q) activity_o <= gg_pkg::Tail;
    else if (!step_valid_i) activity_o <= gg_pkg::WaitB;
    else if (!staged_q) activity_o <= gg_pkg::WaitA;
    else if (!drain_free) activity_o <= gg_pkg::WaitDrain;
    else activity_o <= gg_pkg::Hazard;
  end
endmodule
