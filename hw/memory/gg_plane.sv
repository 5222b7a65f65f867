// Holds one word of a packed operand's scales or zero points, and hands it out Width bits at a
// time, lowest first.
module gg_plane #(
  parameter  int unsigned Width     = 16,
  parameter  int unsigned Parts     = 4,
  localparam int unsigned IndexBits = gg_pkg::index_bits(Parts)
) (
  input  logic                        clk_i,
  input  logic                        rst_i,
  output logic                        empty_o,
  input  logic                        load_i,      // only while empty_o
  input  logic [Parts-1:0][Width-1:0] word_i,
  output logic [Width-1:0]            part_o,
  input  logic                        next_i,      // only while not empty_o
  input  logic                        ends_tile_i  // with next_i: the rest of the word is padding
);
  logic [Parts-1:0][Width-1:0] word_q;
  logic [IndexBits-1:0] index_q;

  assign part_o = word_q[Parts > 1 ? index_q : '0];

  always_ff @(posedge clk_i) begin
    if (empty_o) begin
      word_q  <= word_i;
      index_q <= '0;
    end else if (next_i) begin
      index_q <= index_q + 1'b1;
    end
    if (rst_i) empty_o <= 1'b1;
    else if (empty_o) empty_o <= !load_i;
    else empty_o <= next_i && (ends_tile_i || index_q == IndexBits'(Parts - 1));
  end
endmodule
