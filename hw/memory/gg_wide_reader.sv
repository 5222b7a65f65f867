// Reads the same run of words through several ports, each from its own base, and joins them into
// wide words with port 0's lowest. Each port has its own queue, so the ports may drift apart.
module gg_wide_reader #(
  parameter  gg_pkg::shape_t Shape   = gg_pkg::DefaultShape,
  parameter  int unsigned    Ports   = 2,
  parameter  int unsigned    TagBits = 1,
  localparam int unsigned    BusBits = 8 * Shape.bus_bytes
) (
  input  logic                                    clk_i,
  input  logic                                    rst_i,
  input  logic           [Ports-1:0][63:0]        bases_i,       // in words
  input  logic                                    run_valid_i,
  output logic                                    run_ready_o,
  input  logic           [63:0]                   run_offset_i,  // in words
  input  logic           [31:0]                   run_last_word_i,
  input  logic           [TagBits-1:0]            run_tag_i,

  output logic           [Ports-1:0]              ar_valid_o,
  input  logic           [Ports-1:0]              ar_ready_i,
  output gg_pkg::burst_t [Ports-1:0]              ar_o,
  input  logic           [Ports-1:0]              r_valid_i,
  input  logic           [Ports-1:0][BusBits-1:0] r_data_i,
  input  logic           [Ports-1:0]              r_last_i,

  output logic                                    word_valid_o,
  input  logic                                    word_ready_i,
  output logic           [Ports-1:0][BusBits-1:0] word_o,
  output logic                                    ends_run_o,
  output logic           [TagBits-1:0]            tag_o
);
  logic [Ports-1:0] run_ready, word_valid;

  assign run_ready_o  = &run_ready;
  assign word_valid_o = &word_valid;

  for (genvar p = 0; p < Ports; p++) begin : g_port
    // Every port would carry the same tag, so only the first does.
    localparam int unsigned OwnTagBits = p == 0 ? TagBits : 1;

    logic [OwnTagBits-1:0] tag;
    logic ends_run, unused_ends_row;

    gg_reader #(
      .Shape   (Shape),
      .RowBits (1),
      .WordBits(32),
      .TagBits (OwnTagBits)
    ) u_reader (
      .clk_i,
      .rst_i,
      .pitch_i          ('0),
      .block_valid_i    (run_valid_i && run_ready_o),
      .block_ready_o    (run_ready[p]),
      .block_addr_i     (bases_i[p] + run_offset_i),
      .block_last_row_i ('0),
      .block_last_word_i(run_last_word_i),
      .block_tag_i      (run_tag_i[OwnTagBits-1:0]),
      .ar_valid_o       (ar_valid_o[p]),
      .ar_ready_i       (ar_ready_i[p]),
      .ar_o             (ar_o[p]),
      .r_valid_i        (r_valid_i[p]),
      .r_data_i         (r_data_i[p]),
      .r_last_i         (r_last_i[p]),
      .word_valid_o     (word_valid[p]),
      .word_ready_i     (word_valid_o && word_ready_i),
      .word_o           (word_o[p]),
      .ends_row_o       (unused_ends_row),
      .ends_block_o     (ends_run),
      .tag_o            (tag)
    );

    if (p == 0) begin : g_marks
      assign {ends_run_o, tag_o} = {ends_run, tag};
    end else begin : g_no_marks
      logic unused_marks;
      assign unused_marks = ^{ends_run, tag};
    end
  end
endmodule
