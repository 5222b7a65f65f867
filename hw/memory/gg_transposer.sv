// Takes blocks row by row, a bus word a cycle, and gives them back column by column, Rows × Cols
// elements a cycle. While one block is read out, the next ones fill the other slots.
//
// The RAM is one bus word wide, in Rows banks. A word is cut into Rows chunks, and chunk c of row r
// goes to bank c xor (r mod Rows). So the chunks of one word are all in different banks, and so is
// chunk c of Rows neighbouring rows: neither side ever meets a bank conflict.
module gg_transposer #(
  parameter  gg_ram_pkg::fabric_e Fabric    = gg_ram_pkg::FabricAny,
  parameter  int unsigned         Bits      = 8,
  parameter  int unsigned         PerWord   = 16,  // elements in a word; at least Rows × Cols
  parameter  int unsigned         Rows      = 2,
  parameter  int unsigned         Cols      = 1,
  parameter  int unsigned         MaxRows   = 16,  // of a block; a multiple of Rows
  parameter  int unsigned         MaxWords  = 4,   // of a row
  parameter  int unsigned         Slots     = 2,
  localparam int unsigned         GroupBits = gg_pkg::index_bits(PerWord / Cols)
) (
  input  logic                                clk_i,
  input  logic                                rst_i,
  input  logic                                in_valid_i,
  output logic                                in_ready_o,
  input  logic [PerWord*Bits-1:0]             in_data_i,
  input  logic                                in_ends_row_i,
  input  logic                                in_ends_block_i,  // or MaxRows rows end it
  input  logic [GroupBits-1:0]                in_last_group_i,  // of Cols, in a row's last word
  input  logic                                in_ends_job_i,
  output logic                                out_valid_o,
  input  logic                                out_ready_i,      // stalls every stage: register it
  output logic [Rows-1:0][Cols-1:0][Bits-1:0] out_data_o,
  output logic                                out_ends_column_o,
  output logic                                out_ends_block_o,
  output logic                                out_ends_job_o
);
  localparam int unsigned PerChunk = PerWord / Rows / Cols;  // groups of Cols in a chunk
  localparam int unsigned SlotWords = MaxRows * MaxWords;
  localparam int unsigned Depth = Slots * SlotWords;
  localparam int unsigned AddrBits = $clog2(Depth);
  localparam int unsigned RowBits = gg_pkg::index_bits(MaxRows);
  localparam int unsigned WordBits = gg_pkg::index_bits(MaxWords);
  localparam int unsigned BankBits = gg_pkg::index_bits(Rows);
  localparam int unsigned PartBits = gg_pkg::index_bits(PerChunk);

  typedef logic [AddrBits-1:0] addr_t;  // slot × SlotWords + word × MaxRows + row
  typedef logic [PerChunk-1:0][Cols*Bits-1:0] chunk_t;
  typedef struct packed {
    logic [RowBits-1:0]   last_band;   // a band is Rows rows
    logic [WordBits-1:0]  last_word;
    logic [GroupBits-1:0] last_group;
    logic                 ends_job;
  } block_t;
  typedef struct packed {
    logic [BankBits-1:0] chunk;
    logic [PartBits-1:0] part;
    logic                ends_column;
    logic                ends_block;
    logic                ends_job;
  } beat_t;

  function automatic addr_t next_slot(addr_t slot);
    return slot == addr_t'(Depth - SlotWords) ? '0 : slot + addr_t'(SlotWords);
  endfunction

  // ---- Filling ----

  addr_t write_slot_q, write_row_addr_q, write_addr_q;
  logic [RowBits-1:0] write_row_q;
  logic [WordBits-1:0] write_word_q;
  logic write, fills_block, unused_block_ready;
  block_t filled;

  assign write = in_valid_i && in_ready_o;
  assign fills_block = in_ends_block_i || (in_ends_row_i && write_row_q == RowBits'(MaxRows - 1));
  assign filled = '{
          last_band: RowBits'({32'(write_row_q) / Rows}),
          last_word: write_word_q,
          last_group: in_last_group_i,
          ends_job: in_ends_job_i && in_ends_block_i
      };

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      {write_slot_q, write_row_addr_q, write_addr_q, write_row_q, write_word_q} <= '0;
    end else if (write) begin
      write_word_q <= in_ends_row_i ? '0 : write_word_q + 1'b1;
      if (fills_block) begin
        {write_slot_q, write_row_addr_q, write_addr_q} <= {3{next_slot(write_slot_q)}};
        write_row_q <= '0;
      end else if (in_ends_row_i) begin
        {write_row_addr_q, write_addr_q} <= {2{write_row_addr_q + 1'b1}};
        write_row_q <= write_row_q + 1'b1;
      end else begin
        write_addr_q <= write_addr_q + addr_t'(MaxRows);
      end
    end
  end

  // ---- Reading out: bands innermost, then the groups of a word, then words ----

  addr_t read_slot_q, read_word_addr_q, read_addr_q;
  logic [RowBits-1:0] band_q;
  logic [WordBits-1:0] word_q;
  logic [GroupBits-1:0] group_q;
  logic queued_valid, queued_ready, block_valid, read, in_last_band, emptied_q;
  block_t queued, block;
  beat_t beat;

  assign read             = block_valid && out_ready_i;
  assign in_last_band     = band_q == block.last_band;
  assign beat.chunk       = BankBits'(32'(group_q) >> $clog2(PerChunk));
  assign beat.part        = PerChunk > 1 ? PartBits'(group_q) : '0;
  assign beat.ends_column = in_last_band;
  assign beat.ends_block  = in_last_band && word_q == block.last_word &&
                            group_q == block.last_group;
  assign beat.ends_job    = block.ends_job;

  always_ff @(posedge clk_i) begin
    emptied_q <= !rst_i && read && beat.ends_block;
    if (rst_i) begin
      {read_slot_q, read_word_addr_q, read_addr_q, band_q, word_q, group_q} <= '0;
    end else if (read) begin
      band_q <= beat.ends_column ? '0 : band_q + 1'b1;
      if (beat.ends_block) begin
        {read_slot_q, read_word_addr_q, read_addr_q} <= {3{next_slot(read_slot_q)}};
        {word_q, group_q} <= '0;
      end else if (!beat.ends_column) begin
        read_addr_q <= read_addr_q + addr_t'(Rows);
      end else if (group_q != GroupBits'(PerWord / Cols - 1)) begin
        read_addr_q <= read_word_addr_q;
        group_q     <= group_q + 1'b1;
      end else begin
        {read_word_addr_q, read_addr_q} <= {2{read_word_addr_q + addr_t'(MaxRows)}};
        word_q  <= word_q + 1'b1;
        group_q <= '0;
      end
    end
  end

  // ---- Slots change hands ----

  gg_tokens #(
    .Total(Slots)
  ) u_free_slots (
    .clk_i,
    .rst_i,
    .take_i(write && fills_block),
    .give_i(emptied_q),
    .any_o (in_ready_o)
  );

  if (Slots > 2) begin : g_queue
    gg_fifo #(
      .Width ($bits(block_t)),
      .Depth (Slots),
      .Fabric(Fabric)
    ) u_filled (
      .clk_i,
      .rst_i,
      .in_valid_i (write && fills_block),
      .in_ready_o (unused_block_ready),
      .in_data_i  (filled),
      .out_valid_o(queued_valid),
      .out_ready_i(queued_ready),
      .out_data_o (queued)
    );
  end else begin : g_no_queue
    assign queued_valid       = write && fills_block;
    assign queued             = filled;
    assign unused_block_ready = queued_ready;
  end

  gg_skid #(
    .Width($bits(block_t))
  ) u_blocks (
    .clk_i,
    .rst_i,
    .in_valid_i (queued_valid),
    .in_ready_o (queued_ready),
    .in_data_i  (queued),
    .out_valid_o(block_valid),
    .out_ready_i(out_ready_i && beat.ends_block),
    .out_data_o (block)
  );

  // ---- The banks ----

  chunk_t [Rows-1:0] in_chunks, fetched, chunks_q;
  logic [Rows-1:0][Cols*Bits-1:0] parts;
  logic [BankBits-1:0] write_bank;
  beat_t fetched_beat_q, beat_q;
  logic fetched_valid_q;

  assign in_chunks  = in_data_i;
  assign write_bank = Rows > 1 ? BankBits'(write_row_q) : '0;

  for (genvar b = 0; b < Rows; b++) begin : g_bank
    localparam logic [BankBits-1:0] Bank = BankBits'(b);

    gg_ram #(
      .Width ($bits(chunk_t)),
      .Depth (Depth),
      .Fabric(Fabric)
    ) u_ram (
      .clk_i,
      .write_i     (write),
      .write_addr_i(write_addr_q),
      .write_data_i(in_chunks[Bank^write_bank]),
      .read_i      (out_ready_i),
      .read_addr_i (read_addr_q | addr_t'({Bank ^ beat.chunk})),
      .read_data_o (fetched[b])
    );

    assign parts[b]      = chunks_q[b][beat_q.part];
    assign out_data_o[b] = parts[Bank^beat_q.chunk];
  end

  always_ff @(posedge clk_i) begin
    if (out_ready_i) begin
      {beat_q, fetched_beat_q} <= {fetched_beat_q, beat};
      chunks_q <= fetched;
    end
    if (rst_i) {out_valid_o, fetched_valid_q} <= '0;
    else if (out_ready_i) {out_valid_o, fetched_valid_q} <= {fetched_valid_q, block_valid};
  end

  assign out_ends_column_o = beat_q.ends_column;
  assign out_ends_block_o  = beat_q.ends_block;
  assign out_ends_job_o    = beat_q.ends_block && beat_q.ends_job;
endmodule
