// Runs a program: its records one after another, each once the writes of the one before have their
// responses. With no records, the start goes straight on to the call that the registers hold.
//
// A program is a table of slots with a column for each unit. Row 0 holds the reports, and the other
// rows the records. The queue reaches it through C's port, ahead of the call that uses it. It asks for
// the next record as a call starts, so only the first one waits for memory.
//
// Before a record that waits for other units, the queue writes that record's number to the `mark` of
// its report, and reads their marks until they have come as far. A unit that fails says so in its
// mark, so nobody waits for it for ever.
module gg_queue #(
  parameter  int unsigned BusBytes    = 16,
  parameter  int unsigned Units       = 2,
  parameter  int unsigned SlotBytes   = 128,
  parameter  int unsigned RecordBeats = 5,
  parameter  int unsigned ReportBeats = 5,
  parameter  logic [31:0] Product     = 1,   // the engine's number
  parameter  logic [31:0] Finished    = '1 - 1,
  parameter  logic [31:0] Failed      = '1,
  localparam int unsigned BusBits     = 8 * BusBytes
) (
  input  logic                           clk_i,
  input  logic                           rst_i,

  // The launch
  input  logic                           start_i,       // high until done_o
  input  logic                           restart_i,
  output logic                           done_o,
  input  logic [63:0]                    table_i,
  input  logic [31:0]                    records_i,
  input  logic [31:0]                    unit_i,
  output logic                           launches_o,    // its first cycle
  output logic                           in_program_o,
  output logic                           counts_o,      // until the last record has ended

  // The record that was fetched last, and its call
  output logic                           record_beat_o,
  input  logic [31:0]                    engine_i,
  input  logic [31:0]                    waits_for_i,
  output logic                           call_start_o,  // high until call_done_i
  input  logic                           call_done_i,
  input  gg_pkg::status_t                call_status_i,

  // The report, and what goes into it
  output gg_pkg::status_t                status_o,
  output logic                           bad_record_o,
  output logic                           peer_failed_o,
  output logic [31:0]                    mark_o,
  output logic [31:0]                    record_o,
  input  logic [ReportBeats*BusBits-1:0] report_i,

  // Memory
  output logic                           ar_valid_o,
  input  logic                           ar_ready_i,
  output gg_pkg::burst_t                 ar_o,
  output logic                           reads_o,       // the next read beat is the queue's
  input  logic                           r_valid_i,
  input  logic [31:0]                    r_mark_i,      // the beat's lowest bits
  input  logic                           r_error_i,
  output logic                           writes_o,      // the write channels are the queue's
  output logic                           aw_valid_o,
  input  logic                           aw_ready_i,
  output gg_pkg::burst_t                 aw_o,
  output logic                           w_valid_o,
  input  logic                           w_ready_i,
  output logic [BusBits-1:0]             w_data_o,
  output logic [BusBytes-1:0]            w_strobes_o,
  output logic                           w_last_o,
  input  logic                           b_valid_i,
  input  logic                           b_error_i
);
  import gg_pkg::index_bits;

  localparam int unsigned SlotBits = $clog2(SlotBytes);
  localparam int unsigned CountBits = index_bits(RecordBeats + 1);
  localparam int unsigned PauseBits = 5;  // rounds of reads start 32 cycles apart

  typedef logic [63-SlotBits:0] slot_t;  // an address, in slots
  typedef logic [CountBits-1:0] count_t;

  typedef enum logic [3:0] {
    Idle,
    Single,  // the registers' own call
    Begin,
    Await,   // the record is on its way
    Decode,
    Wait,    // for other units
    Start,
    Run,
    Next,
    Settle,  // a record that was asked for is still to come, or the counters are
    Report,
    Done
  } state_e;

  state_e state_q;
  slot_t table_q, own_slot_q, record_slot, record_slot_q, asked_slot_q;
  logic [31:0] left_q;  // records after this one
  logic [Units-1:0] others_q;
  logic [Units-1:0] asks_q;        // the slots still to ask for, from asked_slot_q on
  logic [Units-1:0] unanswered_q;  // the peers whose mark the oldest round is still to bring
  logic [Units-1:0] missing_q;     // the peers that have not come as far as this unit
  logic [1:0] rounds_q;            // under way
  logic [PauseBits-1:0] pause_q;
  count_t beats_q;                 // of a record, still to come
  logic [index_bits(ReportBeats)-1:0] beat_q;
  logic [1:0] settled_q;
  logic asks_marks_q, fetch_failed_q, is_refused_q, is_single_q, start_ignored_q;
  gg_pkg::status_t status_q;

  // ---- The launch ----

  logic is_single, is_malformed, has_failed, call_failed, waits, mark_beat;
  logic fetches, polls, marks, reports;

  assign launches_o   = state_q == Idle && start_i;
  assign is_single    = state_q == Single || (launches_o && records_i == 0);
  assign in_program_o = state_q != Idle && state_q != Single;
  assign call_start_o = is_single || state_q == Run;
  assign done_o       = (state_q == Single && call_done_i) || state_q == Done;
  assign counts_o     = start_i && !(state_q == Settle || state_q == Report || state_q == Done);

  assign is_malformed = engine_i != Product || (waits_for_i & ~32'(others_q)) != 0;
  assign call_failed  = call_status_i != '0;
  assign has_failed   = status_q != '0 || bad_record_o || peer_failed_o;
  assign waits        = Units > 1 && state_q == Wait && missing_q != 0 && !has_failed;
  assign record_slot  = state_q == Begin ? own_slot_q + slot_t'(Units) : record_slot_q;

  always_comb begin
    status_o               = is_single_q ? call_status_i : status_q;
    status_o.start_ignored = start_ignored_q;
  end

  // Each of these is high for the one cycle that begins a transfer.
  assign fetches = (state_q == Begin && !is_refused_q) || (state_q == Start && left_q != 0);
  assign marks   = Units > 1 && state_q == Decode && !is_malformed && waits_for_i != 0;
  assign polls   = waits && asks_q == 0 && rounds_q < 2 && pause_q == 0 && !aw_valid_o && !w_valid_o;
  assign reports = state_q == Settle && settled_q[1] && !reads_o && !writes_o;

  always_ff @(posedge clk_i) begin
    settled_q <= state_q == Settle ? {settled_q[0], 1'b1} : '0;
    if (launches_o) begin
      table_q      <= table_i[63:SlotBits];
      own_slot_q   <= table_i[63:SlotBits] + slot_t'(unit_i[index_bits(Units)-1:0]);
      others_q     <= ~(Units'(1) << unit_i[index_bits(Units)-1:0]);
      left_q       <= records_i - 1;
      record_o     <= '0;
      is_refused_q <= table_i[SlotBits-1:0] != 0 || unit_i >= Units;
    end else if (state_q == Next && !call_failed) begin
      left_q   <= left_q - 1;
      record_o <= record_o + 1;
    end
    if (fetches) record_slot_q <= record_slot + slot_t'(Units);
    if (marks) mark_o <= record_o;
    if (reports) mark_o <= has_failed ? Failed : Finished;
  end

  always_ff @(posedge clk_i) begin
    if (rst_i || launches_o) begin
      {status_q, bad_record_o, peer_failed_o, start_ignored_q} <= '0;
      is_single_q <= rst_i || records_i == 0;
    end else begin
      if (restart_i) start_ignored_q <= 1'b1;
      if (state_q == Next) status_q <= call_status_i;
      if (state_q == Begin) status_q.misaligned <= is_refused_q;
      if (state_q == Decode) bad_record_o <= is_malformed;
      if (state_q == Await && fetch_failed_q) status_q.read_error <= 1'b1;
      if (writes_o && b_valid_i && b_error_i) status_q.write_error <= 1'b1;
      if (waits && mark_beat) begin
        if (r_error_i) status_q.read_error <= 1'b1;
        else if (r_mark_i == Failed) peer_failed_o <= 1'b1;
      end
    end

    if (rst_i) begin
      state_q <= Idle;
    end else begin
      unique case (state_q)
        Idle:    if (start_i) state_q <= records_i == 0 ? Single : Begin;
        Single:  if (call_done_i) state_q <= Idle;
        Begin:   state_q <= is_refused_q ? Done : Await;
        Await:   if (!reads_o) state_q <= fetch_failed_q ? Settle : Decode;
        Decode:  state_q <= is_malformed ? Settle : marks ? Wait : Start;
        Wait:    if (!waits && asks_q == 0 && !writes_o) state_q <= has_failed ? Settle : Start;
        Start:   state_q <= Run;
        Run:     if (call_done_i) state_q <= Next;
        Next:    state_q <= call_failed || left_q == 0 ? Settle : Await;
        Settle:  if (reports) state_q <= Report;
        Report:  if (!writes_o) state_q <= Done;
        default: state_q <= Idle;
      endcase
    end
  end

  // ---- Reads: one burst for a record, or a round of one word from each peer's report ----

  // Two rounds may be under way, so that a mark is seen sooner. Those still unanswered when the wait
  // ends arrive ahead of the next record, which is why `waits_for_i` holds until then.
  logic [Units-1:0] peers, answering;
  logic ends_round;

  assign peers         = waits_for_i[Units-1:0];
  assign answering     = unanswered_q & -unanswered_q;
  assign ar_valid_o    = asks_q[0];
  assign ar_o.addr     = {asked_slot_q, SlotBits'(0)};
  assign ar_o.len      = asks_marks_q ? '0 : 8'(RecordBeats - 1);
  assign reads_o       = rounds_q != 0 || beats_q != 0;
  assign mark_beat     = r_valid_i && rounds_q != 0;
  assign record_beat_o = r_valid_i && rounds_q == 0 && beats_q != 0;
  assign ends_round    = mark_beat && unanswered_q == answering;

  always_ff @(posedge clk_i) begin
    if (fetches || polls) begin
      asked_slot_q <= polls ? table_q : record_slot;
      asks_marks_q <= polls;
    end else if (!ar_valid_o || ar_ready_i) begin
      asked_slot_q <= asked_slot_q + 1'b1;
    end

    if (fetches) fetch_failed_q <= 1'b0;
    else if (record_beat_o && r_error_i) fetch_failed_q <= 1'b1;

    if (marks) begin
      {unanswered_q, missing_q} <= {peers, peers};
    end else if (mark_beat) begin
      unanswered_q <= ends_round ? peers : unanswered_q & ~answering;
      if (r_mark_i >= record_o) missing_q <= missing_q & ~answering;
    end

    if (marks) pause_q <= '0;
    else if (polls || pause_q != 0) pause_q <= pause_q + 1'b1;

    if (rst_i) begin
      {asks_q, beats_q, rounds_q} <= '0;
    end else begin
      if (fetches || polls) asks_q <= polls ? peers : Units'(1);
      else if (!ar_valid_o || ar_ready_i) asks_q <= asks_q >> 1;
      beats_q  <= fetches ? count_t'(RecordBeats) : beats_q - count_t'(record_beat_o);
      rounds_q <= rounds_q + 2'(polls) - 2'(ends_round);
    end
  end

  // ---- Writes: the mark alone, or the whole report ----

  logic is_whole_q;

  assign aw_o.addr   = {own_slot_q, SlotBits'(0)};
  assign aw_o.len    = is_whole_q ? 8'(ReportBeats - 1) : '0;
  assign w_data_o    = is_whole_q ? report_i[beat_q*BusBits+:BusBits] : BusBits'(mark_o);
  assign w_strobes_o = is_whole_q ? '1 : BusBytes'(4'hF);
  assign w_last_o    = !is_whole_q || 32'(beat_q) == ReportBeats - 1;

  always_ff @(posedge clk_i) begin
    if (marks || reports) begin
      is_whole_q <= reports;
      beat_q     <= '0;
    end else if (w_valid_o && w_ready_i && !w_last_o) begin
      beat_q <= beat_q + 1'b1;
    end

    if (rst_i) begin
      {writes_o, aw_valid_o, w_valid_o} <= '0;
    end else if (marks || reports) begin
      {writes_o, aw_valid_o, w_valid_o} <= '1;
    end else begin
      if (aw_ready_i) aw_valid_o <= 1'b0;
      if (w_ready_i && w_last_o) w_valid_o <= 1'b0;
      if (b_valid_i) writes_o <= 1'b0;
    end
  end
endmodule
