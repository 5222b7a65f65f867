// Holds B and the epilogue's values, and loads them from a stream: the rows of B, then each side
// array, then alpha and c_zero where they are built in. Each of these starts a new word.
//
// B is kept in the order of use. A word of the RAM has k_width rows of `lanes` columns, and each
// bank takes the part of that which one cycle of loading brings.
module gg_weight_store #(
  parameter  gg_pkg::shape_t          Shape      = gg_pkg::DefaultShape,
  parameter  gg_format_pkg::arith_t   Arith      = gg_format_pkg::DefaultArith,
  parameter  gg_pkg::sides_t          Sides      = '0,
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

  input  logic                    valid_i,
  output logic                    ready_o,
  input  logic [BusBits-1:0]      data_i,
  input  logic                    last_i,
  input  logic                    faulty_i,

  // These are as gg_stream_shell describes them.
  output logic                    pause_o,
  input  logic                    idle_i,
  output logic                    changing_o,
  output logic                    faulty_o,
  output gg_stage_pkg::settings_t settings_o,
  input  logic                    weight_read_i,
  input  logic [AddrBits-1:0]     weight_addr_i,
  output logic [WeightBits-1:0]   weight_o,
  input  logic                    side_read_i,
  input  logic [SideBits-1:0]     side_addr_i,
  output logic [BusBits-1:0]      side_o
);
  localparam int unsigned KWidth = Arith.k_width;
  localparam int unsigned Bits = WeightBits / (Shape.lanes * KWidth);
  localparam int unsigned Chunk = Shape.lanes < BusBits / Bits ? Shape.lanes : BusBits / Bits;
  localparam int unsigned Parts = Shape.lanes / Chunk;        // chunks in a word of lanes
  localparam int unsigned Slices = BusBits / Bits / Chunk;    // chunks in a bus word
  localparam int unsigned Chunks = gg_pkg::ceil_div(Weights.m, Chunk);
  localparam int unsigned ChunkBits = gg_pkg::index_bits(Chunks);
  localparam int unsigned KBits = gg_pkg::index_bits(Weights.k);
  // Where each value lies among the words that follow B.
  localparam int unsigned AlphaAt = SideWords;
  localparam int unsigned ZeroAt = AlphaAt + 32'(Arith.epilogue.scale);
  localparam int unsigned ValueWords = ZeroAt + 32'(Arith.epilogue.requantize);
  localparam int unsigned ValueBits = gg_pkg::index_bits(ValueWords);

  logic [Slices-1:0][Chunk*Bits-1:0] word;
  logic [ChunkBits-1:0] chunk_q;
  logic [KBits-1:0] k_q;
  logic [AddrBits-1:0] step_addr_q;
  logic [ValueBits-1:0] value_q;
  logic word_valid, word_ready, ends_row, past_b_q, writes_b, writes_value;

  gg_weight_intake #(
    .Width(BusBits),
    .Words(Weights.k * gg_stream_pkg::words(Shape, Weights.m, Bits) + ValueWords)
  ) u_intake (
    .clk_i,
    .rst_i,
    .idle_i,
    .pause_o,
    .loading_o  (changing_o),
    .faulty_o,
    .in_valid_i (valid_i),
    .in_ready_o (ready_o),
    .in_data_i  (data_i),
    .in_last_i  (last_i),
    .in_faulty_i(faulty_i),
    .out_valid_o(word_valid),
    .out_ready_i(word_ready),
    .out_data_o (word)
  );

  assign ends_row     = chunk_q == ChunkBits'(Chunks - 1);
  assign word_ready   = past_b_q || ends_row || 32'(chunk_q) % Slices == Slices - 1;
  assign writes_b     = word_valid && !past_b_q;
  assign writes_value = word_valid && past_b_q;

  always_ff @(posedge clk_i) begin
    if (!changing_o) begin
      {chunk_q, k_q, step_addr_q, value_q, past_b_q} <= '0;
    end else if (writes_value) begin
      value_q <= value_q + 1'b1;
    end else if (writes_b && !ends_row) begin
      chunk_q <= chunk_q + 1'b1;
    end else if (writes_b) begin
      chunk_q  <= '0;
      k_q      <= k_q + 1'b1;
      past_b_q <= k_q == KBits'(Weights.k - 1);
      if (32'(k_q) % KWidth == KWidth - 1) step_addr_q <= step_addr_q + AddrBits'(Shape.inner_m);
    end
  end

  // ---- B ----

  logic [Shape.lanes-1:0][KWidth-1:0][Bits-1:0] weights;

  assign weight_o = weights;

  for (genvar k = 0; k < KWidth; k++) begin : g_k
    // The last step may have no row for this bank. So the first row of every step clears it.
    localparam bit IsCleared = k > (Weights.k - 1) % KWidth;
    logic clears;

    assign clears = IsCleared && 32'(k_q) % KWidth == 0;

    for (genvar part = 0; part < Parts; part++) begin : g_part
      logic [Chunk-1:0][Bits-1:0] fetched;

      gg_ram #(
        .Width (Chunk * Bits),
        .Depth (Depth),
        .Fabric(Shape.fabric)
      ) u_ram (
        .clk_i,
        .write_i     (writes_b && (clears || 32'(k_q) % KWidth == k) && 32'(chunk_q) % Parts == part),
        .write_addr_i(step_addr_q + AddrBits'({32'(chunk_q) / Parts})),
        .write_data_i(clears ? '0 : word[32'(chunk_q)%Slices]),
        .read_i      (weight_read_i),
        .read_addr_i (weight_addr_i),
        .read_data_o (fetched)
      );

      for (genvar i = 0; i < Chunk; i++) begin : g_lane
        assign weights[part*Chunk+i][k] = fetched[i];
      end
    end
  end

  // ---- The epilogue's values ----

  logic [63:0] alpha_q;
  logic [31:0] c_zero_q;

  assign settings_o = '{steps: Arith.epilogue, alpha: alpha_q, c_zero: c_zero_q, default: '0};

  always_ff @(posedge clk_i) begin
    if (writes_value && 32'(value_q) == AlphaAt) alpha_q <= 64'(word);
    if (writes_value && 32'(value_q) == ZeroAt) c_zero_q <= 32'(word);
  end

  if (SideWords > 0) begin : g_side
    gg_ram #(
      .Width (BusBits),
      .Depth (SideWords),
      .Fabric(Shape.fabric)
    ) u_ram (
      .clk_i,
      .write_i     (writes_value && 32'(value_q) < SideWords),
      .write_addr_i(SideBits'(value_q)),
      .write_data_i(word),
      .read_i      (side_read_i),
      .read_addr_i (side_addr_i),
      .read_data_o (side_o)
    );
  end else begin : g_no_side
    logic unused_side;
    assign unused_side = ^{side_read_i, side_addr_i};
    assign side_o = '0;
  end
endmodule
