// Stores rows of pixels as they arrive, one entry after another, and gives a group of channels a
// cycle. Each pixel starts a new entry. A filter is stored as one row, with a pixel for each tap.
module gg_window_buffer #(
  parameter  gg_pkg::shape_t Shape    = gg_pkg::DefaultShape,
  parameter  int unsigned    Entries  = gg_window_pkg::LineEntries,
  localparam int unsigned    AddrBits = $clog2(Entries),
  localparam int unsigned    BusBits  = 8 * Shape.bus_bytes,
  localparam int unsigned    Lanes    = Shape.window_lanes
) (
  input  logic                  clk_i,
  input  logic                  rst_i,
  input  logic [31:0]           last_word_i,   // of a pixel
  input  logic [15:0]           last_pixel_i,  // of a row
  input  logic                  write_i,
  input  logic [BusBits-1:0]    word_i,
  output logic                  row_stored_o,

  input  logic [AddrBits-1:0]   entry_i,
  input  logic [7:0]            group_i,       // its low bits choose within the entry
  input  logic                  is_absent_i,   // every lane gets absent_value_i instead
  input  logic [7:0]            absent_value_i,
  output logic [Lanes-1:0][7:0] values_o       // BufferLatency cycles later
);
  localparam int unsigned Banks = gg_window_pkg::entry_channels(Shape) / Shape.bus_bytes;
  localparam int unsigned Groups = gg_window_pkg::entry_channels(Shape) / Lanes;
  localparam int unsigned GroupBits = gg_pkg::index_bits(Groups);
  localparam int unsigned WordBits = gg_pkg::index_bits(
      Shape.lanes * Shape.inner_m / Shape.bus_bytes
  );

  logic [BusBits-1:0] word_q;
  logic [WordBits-1:0] index_q;  // of the word in its pixel
  logic [AddrBits-1:0] write_addr_q;
  logic [Banks-1:0][BusBits-1:0] fetched;
  logic [Groups-1:0][$bits(values_o)-1:0] entry_q;
  logic [1:0][GroupBits-1:0] group_q;
  logic [1:0] is_absent_q;
  logic write_q, ends_pixel, in_last_pixel, unused_first, unused;

  assign unused       = ^{last_word_i, group_i};
  assign ends_pixel   = index_q == WordBits'(last_word_i);
  assign row_stored_o = write_q && ends_pixel && in_last_pixel;

  gg_countdown #(.Bits(16)) u_pixels (
    .clk_i, .rst_i, .last_i(last_pixel_i), .next_i(write_q && ends_pixel),
    .first_o(unused_first), .last_o(in_last_pixel)
  );

  always_ff @(posedge clk_i) begin
    if (write_i) word_q <= word_i;
    write_q <= !rst_i && write_i;
    if (rst_i) begin
      {index_q, write_addr_q} <= '0;
    end else if (write_q) begin
      index_q <= ends_pixel ? '0 : index_q + 1'b1;
      if (ends_pixel || 32'(index_q) % Banks == Banks - 1) write_addr_q <= write_addr_q + 1'b1;
    end
  end

  for (genvar b = 0; b < Banks; b++) begin : g_bank
    gg_ram #(
      .Width (BusBits),
      .Depth (Entries),
      .Fabric(Shape.fabric)
    ) u_ram (
      .clk_i,
      .write_i     (write_q && 32'(index_q) % Banks == b),
      .write_addr_i(write_addr_q),
      .write_data_i(word_q),
      .read_i      (1'b1),
      .read_addr_i (entry_i),
      .read_data_o (fetched[b])
    );
  end

  always_ff @(posedge clk_i) begin
    group_q     <= {group_q[0], GroupBits'({32'(group_i) % Groups})};
    is_absent_q <= {is_absent_q[0], is_absent_i};
    entry_q     <= fetched;
    values_o    <= is_absent_q[1] ? {Lanes{absent_value_i}} : entry_q[group_q[1]];
  end
endmodule
