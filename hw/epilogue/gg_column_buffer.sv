// Holds one value per column for two tiles: it takes bus words, and gives Width values a cycle.
module gg_column_buffer #(
  parameter  gg_ram_pkg::fabric_e Fabric   = gg_ram_pkg::FabricAny,
  parameter  int unsigned         Columns  = 16,
  parameter  int unsigned         Bits     = 32,    // of a value in memory
  parameter  int unsigned         KeptBits = Bits,  // the low bits that matter
  parameter  int unsigned         PerWord  = 4,
  parameter  int unsigned         Width    = 4,
  localparam int unsigned         ColBits  = gg_pkg::index_bits(Columns)
) (
  input  logic                           clk_i,
  input  logic                           write_i,
  input  logic                           write_slot_i,
  input  logic [ColBits-1:0]             write_word_i,
  input  logic [PerWord-1:0][Bits-1:0]   write_data_i,
  input  logic                           read_slot_i,
  input  logic [ColBits-1:0]             read_beat_i,
  output logic [Width-1:0][KeptBits-1:0] read_data_o    // three cycles later
);
  localparam int unsigned PerLine = gg_format_pkg::larger(PerWord, Width);
  localparam int unsigned Banks = PerLine / PerWord;
  localparam int unsigned Beats = PerLine / Width;
  localparam int unsigned Depth = 2 * gg_pkg::ceil_div(Columns, PerLine);
  localparam int unsigned AddrBits = $clog2(Depth);
  localparam int unsigned BeatBits = gg_pkg::index_bits(Beats);

  logic [PerWord-1:0][KeptBits-1:0] kept;
  logic [Banks-1:0][$bits(kept)-1:0] fetched;
  logic [Beats-1:0][$bits(read_data_o)-1:0] line_q;
  logic [1:0][BeatBits-1:0] beat_q;
  logic [$bits(write_data_i)-1:0] unused_high_bits;

  assign unused_high_bits = write_data_i;
  for (genvar i = 0; i < PerWord; i++) begin : g_value
    assign kept[i] = write_data_i[i][KeptBits-1:0];
  end

  for (genvar b = 0; b < Banks; b++) begin : g_bank
    gg_ram #(
      .Width ($bits(kept)),
      .Depth (Depth),
      .Fabric(Fabric)
    ) u_ram (
      .clk_i,
      .write_i     (write_i && 32'(write_word_i) % Banks == b),
      .write_addr_i(AddrBits'({32'(write_word_i) / Banks, write_slot_i})),
      .write_data_i(kept),
      .read_i      (1'b1),
      .read_addr_i (AddrBits'({32'(read_beat_i) / Beats, read_slot_i})),
      .read_data_o (fetched[b])
    );
  end

  always_ff @(posedge clk_i) begin
    beat_q      <= {beat_q[0], BeatBits'({32'(read_beat_i) % Beats})};
    line_q      <= fetched;
    read_data_o <= line_q[beat_q[1]];
  end
endmodule
