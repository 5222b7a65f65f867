// Takes a frame of weights once the block is idle, and makes it exactly Words long: a short one is
// filled with zeros, and the rest of a long one is dropped. Either is faulty.
module gg_weight_intake #(
  parameter int unsigned Width = 32,
  parameter int unsigned Words = 4
) (
  input  logic             clk_i,
  input  logic             rst_i,
  input  logic             idle_i,
  output logic             pause_o,    // there are no weights yet, or new ones are on offer
  output logic             loading_o,
  output logic             faulty_o,

  input  logic             in_valid_i,
  output logic             in_ready_o,
  input  logic [Width-1:0] in_data_i,
  input  logic             in_last_i,
  input  logic             in_faulty_i,

  output logic             out_valid_o,
  input  logic             out_ready_i,
  output logic [Width-1:0] out_data_o
);
  localparam int unsigned CountBits = gg_pkg::index_bits(Words);

  logic [CountBits-1:0] word_q;
  logic is_loaded_q, has_ended_q, is_full_q, took, gave, ends, fills;

  assign pause_o     = !is_loaded_q || loading_o || in_valid_i;
  assign in_ready_o  = loading_o && !has_ended_q && (is_full_q || out_ready_i);
  assign out_valid_o = loading_o && !is_full_q && (has_ended_q || in_valid_i);
  assign out_data_o  = has_ended_q ? '0 : in_data_i;
  assign took        = in_valid_i && in_ready_o;
  assign gave        = out_valid_o && out_ready_i;
  assign ends        = has_ended_q || (took && in_last_i);
  assign fills       = is_full_q || (gave && word_q == CountBits'(Words - 1));

  always_ff @(posedge clk_i) begin
    if (!loading_o) begin
      {word_q, has_ended_q, is_full_q} <= '0;
      if (in_valid_i && idle_i) faulty_o <= 1'b0;
    end else begin
      if (gave) word_q <= word_q + 1'b1;
      {has_ended_q, is_full_q} <= {ends, fills};
      if (ends != fills || (took && in_faulty_i)) faulty_o <= 1'b1;
    end

    if (rst_i) begin
      {loading_o, is_loaded_q} <= '0;
    end else begin
      loading_o <= loading_o ? !(has_ended_q && is_full_q) : in_valid_i && idle_i;
      if (loading_o) is_loaded_q <= 1'b1;
    end
  end
endmodule
