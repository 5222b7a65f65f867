// The compute core between AXI4-Streams: rows of A in, rows of C out, with no call and no register.
//
//   A - intake ------------- core - outlet - C
//          |                | | |      |
//          +- bands --------|-|-+------+
//   weights - replay -------+ |
//   side arrays - replay -----+
//
// A tile spans all the columns of C. So a band of A is used once, straight from the core's
// transposer, and the drain's order is already that of whole rows.
module gg_stream_shell #(
  parameter  gg_pkg::shape_t          Shape      = gg_pkg::DefaultShape,
  parameter  gg_format_pkg::arith_t   Arith      = gg_format_pkg::DefaultArith,
  parameter  gg_pkg::sides_t          Sides      = '0,
  parameter  int unsigned             Hazard     = 3 + Arith.reduce_latency,
  parameter  gg_stream_pkg::weights_t Weights    = gg_stream_pkg::DefaultWeights,
  localparam int unsigned             BusBits    = 8 * Shape.bus_bytes,
  localparam int unsigned             WeightBits = gg_stream_pkg::weight_bits(Shape, Arith),
  localparam int unsigned             Depth      = gg_stream_pkg::weight_depth(Shape, Arith, Weights),
  localparam int unsigned             SideWords  = gg_stream_pkg::side_words(Shape, Sides, Weights),
  localparam int unsigned             AddrBits   = gg_pkg::index_bits(Depth),
  localparam int unsigned             SideBits   = gg_pkg::index_bits(SideWords)
) (
  input  logic                    clk_i,
  input  logic                    rst_i,

  input  logic                    pause_i,     // no new frame may begin
  output logic                    idle_o,      // every frame has left
  input  logic                    changing_i,  // the weights change; only while idle
  input  logic                    faulty_i,    // the weights are faulty
  input  gg_stage_pkg::settings_t settings_i,

  // The memories of the weights and of the side arrays, each with a registered read.
  output logic                    weight_read_o,
  output logic [AddrBits-1:0]     weight_addr_o,
  input  logic [WeightBits-1:0]   weight_i,
  output logic                    side_read_o,
  output logic [SideBits-1:0]     side_addr_o,
  input  logic [BusBits-1:0]      side_i,

  input  logic                    a_valid_i,
  output logic                    a_ready_o,
  input  logic [BusBits-1:0]      a_data_i,
  input  logic                    a_last_i,
  input  logic                    a_faulty_i,

  output logic                    c_valid_o,
  input  logic                    c_ready_i,
  output logic [BusBits-1:0]      c_data_o,
  output logic                    c_last_o,
  output logic                    c_faulty_o
);
  localparam gg_pkg::operand_t A = gg_pkg::a_operand(Shape, Arith);
  localparam int unsigned RowBits = gg_pkg::index_bits(A.tile);
  localparam int unsigned ColBits = gg_pkg::index_bits(Shape.lanes * Shape.inner_m);
  // Bands under way: two in the transposer, one in the array, and the rest on their way out.
  localparam int unsigned Bands = 8;

  // The core reads the weights ahead, so new ones reset it. Its settings need two cycles.
  logic [2:0] resets_q;
  logic core_rst;

  assign core_rst = resets_q[2];
  always_ff @(posedge clk_i) resets_q <= rst_i || changing_i ? '1 : resets_q << 1;

  // ---- Rows of A ----

  logic [BusBits-1:0] a_word;
  logic [$clog2(Bands):0] open_q;  // bands that have come in and not yet left
  logic in_frame, row_valid, a_ready, has_room, ends_row, ends_band, opens, closes;
  gg_stream_pkg::band_t opened;
  gg_pkg::marks_t a_marks;

  assign has_room = !open_q[$clog2(Bands)];
  assign opens    = row_valid && a_ready && has_room && ends_band;
  assign idle_o   = !in_frame && open_q == 0;
  assign a_marks  = '{
          ends_row: ends_row,
          ends_block: ends_band,
          last_in_word: 16'((Weights.k - 1) % (BusBits / A.element_bits)),
          default: '0
      };

  always_ff @(posedge clk_i) begin
    if (rst_i) open_q <= '0;
    else if (opens != closes) open_q <= opens ? open_q + 1'b1 : open_q - 1'b1;
  end

  gg_row_intake #(
    .Width(BusBits),
    .Rows (A.tile),
    .Words(Shape.a_burst)
  ) u_intake (
    .clk_i,
    .rst_i,
    .pause_i        (pause_i || core_rst),
    .faulty_i,
    .in_frame_o     (in_frame),
    .in_valid_i     (a_valid_i),
    .in_ready_o     (a_ready_o),
    .in_data_i      (a_data_i),
    .in_last_i      (a_last_i),
    .in_faulty_i    (a_faulty_i),
    .out_valid_o    (row_valid),
    .out_ready_i    (a_ready && has_room),
    .out_data_o     (a_word),
    .out_ends_row_o (ends_row),
    .out_ends_band_o(ends_band),
    .out_band_o     (opened)
  );

  logic [RowBits-1:0] tile_last_row;
  logic tile_valid, tile_ready, unused_tile_room;

  gg_fifo #(
    .Width (RowBits),
    .Depth (Bands),
    .Fabric(Shape.fabric)
  ) u_tiles (
    .clk_i,
    .rst_i,
    .in_valid_i (opens),
    .in_ready_o (unused_tile_room),
    .in_data_i  (RowBits'(opened.last_row)),
    .out_valid_o(tile_valid),
    .out_ready_i(tile_ready),
    .out_data_o (tile_last_row)
  );

  // ---- The weights and the side arrays, once for each band ----

  logic [AddrBits-1:0] unused_weight_addr;
  logic b_valid, b_ready, side_valid, side_ready;
  gg_pkg::marks_t b_marks;
  gg_pkg::side_marks_t side_marks;

  assign b_marks = '{last_beat: Shape.inner_m - 1, default: '0};

  gg_replay #(
    .Depth(Depth)
  ) u_weight_replay (
    .clk_i,
    .rst_i      (core_rst),
    .read_o     (weight_read_o),
    .read_addr_o(weight_addr_o),
    .valid_o    (b_valid),
    .ready_i    (b_ready),
    .addr_o     (unused_weight_addr)
  );

  if (SideWords > 0) begin : g_side
    localparam int unsigned Count = gg_pkg::side_count(Sides);
    logic [SideBits-1:0] addr;
    logic [Count-1:0] ends_array;
    logic [$bits(side_marks.kind)-1:0] kind_q;

    gg_replay #(
      .Depth(SideWords)
    ) u_replay (
      .clk_i,
      .rst_i      (core_rst),
      .read_o     (side_read_o),
      .read_addr_o(side_addr_o),
      .valid_o    (side_valid),
      .ready_i    (side_ready),
      .addr_o     (addr)
    );

    for (genvar i = 0; i < Count; i++) begin : g_array
      localparam int unsigned End = gg_stream_pkg::side_words(Shape, Sides, Weights, i + 1);
      assign ends_array[i] = addr == SideBits'(End - 1);
    end

    assign side_marks = '{kind: kind_q, ends_row: |ends_array, default: '0};

    always_ff @(posedge clk_i) begin
      if (core_rst) kind_q <= '0;
      else if (side_valid && side_ready && side_marks.ends_row) begin
        kind_q <= ends_array[Count-1] ? '0 : kind_q + 1'b1;
      end
    end
  end else begin : g_no_side
    logic unused_side_ready;
    assign unused_side_ready = side_ready;
    assign {side_read_o, side_addr_o, side_valid, side_marks} = '0;
  end

  // ---- The core ----

  logic [BusBits-1:0] c_word;
  logic [Shape.bus_bytes-1:0] unused_strobes;
  logic c_valid, c_ready, unused_queued;
  gg_pkg::activity_e unused_activity;

  logic unused_other_ready;

  gg_core #(
    .Shape   (Shape),
    .Arith   (Arith),
    .Sides   (Sides),
    .Hazard  (Hazard),
    .B       (gg_stream_pkg::b_operand(Shape, Arith)),
    .FullRows(1'b1)
  ) u_core (
    .clk_i,
    .compute_rst_i  (core_rst),
    .store_rst_i    (core_rst),
    .activity_o     (unused_activity),
    .m_i            (Weights.m),
    .last_k_i       (Weights.k - 1),
    .no_terms_i     (1'b0),
    .a_transposed_i (1'b0),
    .b_transposed_i (1'b0),
    .settings_i,
    .a_valid_i      (row_valid && has_room),
    .a_ready_o      (a_ready),
    .a_word_i       (a_word),
    .a_marks_i      (a_marks),
    .b_valid_i      (b_valid),
    .b_ready_o      (b_ready),
    .b_word_i       (weight_i),
    .b_marks_i      (b_marks),
    .tile_valid_i   (tile_valid),
    .tile_ready_o   (tile_ready),
    .tile_last_row_i(tile_last_row),
    .tile_last_col_i(ColBits'(Weights.m - 1)),
    .use_other_i    (1'b0),
    .other_valid_i  (1'b0),
    .other_ready_o  (unused_other_ready),
    .other_sums_i   ('0),
    .other_ends_i   ('0),
    .other_last_i   ('0),
    .side_valid_i   (side_valid),
    .side_ready_o   (side_ready),
    .side_word_i    (side_i),
    .side_marks_i   (side_marks),
    .c_valid_o      (c_valid),
    .c_ready_i      (c_ready),
    .c_word_o       (c_word),
    .c_strobes_o    (unused_strobes),
    .c_queued_o     (unused_queued)
  );

  // ---- Rows of C ----

  logic [RowBits-1:0] band_last_row;
  logic band_valid, band_ends_frame, band_faulty, unused_band_room;
  gg_stream_pkg::band_t band;

  assign band = '{last_row: 16'(band_last_row), ends_frame: band_ends_frame, faulty: band_faulty};

  gg_fifo #(
    .Width (RowBits + 2),
    .Depth (Bands),
    .Fabric(Shape.fabric)
  ) u_bands (
    .clk_i,
    .rst_i,
    .in_valid_i (opens),
    .in_ready_o (unused_band_room),
    .in_data_i  ({RowBits'(opened.last_row), opened.ends_frame, opened.faulty}),
    .out_valid_o(band_valid),
    .out_ready_i(closes),
    .out_data_o ({band_last_row, band_ends_frame, band_faulty})
  );

  gg_row_outlet #(
    .Width  (BusBits),
    .Rows   (A.tile),
    .RowBits(Weights.m * Arith.out.bits)
  ) u_outlet (
    .clk_i,
    .rst_i,
    .band_valid_i(band_valid),
    .band_ready_o(closes),
    .band_i      (band),
    .in_valid_i  (c_valid),
    .in_ready_o  (c_ready),
    .in_data_i   (c_word),
    .out_valid_o (c_valid_o),
    .out_ready_i (c_ready_i),
    .out_data_o  (c_data_o),
    .out_last_o  (c_last_o),
    .out_faulty_o(c_faulty_o)
  );
endmodule
