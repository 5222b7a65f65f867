// Holds one record of a program, and turns it into the register words of a call.
//
// A record is the engine, the units to wait for, and then the words of ArgMask without gaps. Its
// addresses count from those that the registers held at the launch.
module gg_record #(
  parameter  int unsigned         BusBits     = 128,
  parameter  int unsigned         ArgWords    = 8,
  parameter  logic [ArgWords-1:0] ArgMask     = 'hB0,  // the words that a record holds
  parameter  logic [ArgWords-1:0] AddressMask = 'h10,  // of those, the low word of each address
  parameter  int unsigned         Beats       = 2,     // bus words in a record
  localparam int unsigned         HeadWords   = 2
) (
  input  logic                      clk_i,
  input  logic                      launches_i,
  input  logic                      in_program_i,  // if low, the call is the registers' own
  input  logic [ArgWords-1:0][31:0] registers_i,
  input  logic                      beat_valid_i,
  input  logic [BusBits-1:0]        beat_i,
  output logic [31:0]               engine_o,
  output logic [31:0]               waits_for_o,
  output logic [ArgWords-1:0][31:0] call_o
);
  function automatic int unsigned place_of(int unsigned word);
    int unsigned place = HeadWords;
    for (int unsigned i = 0; i < word; i++) place += 32'(ArgMask[i]);
    return place;
  endfunction

  localparam logic [ArgWords-1:0] HighMask = AddressMask << 1;

  logic [Beats*BusBits/32-1:0][31:0] record_q;
  logic unused_padding;

  assign unused_padding          = ^{record_q, registers_i};
  assign {waits_for_o, engine_o} = record_q[HeadWords-1:0];

  always_ff @(posedge clk_i) begin
    if (beat_valid_i) record_q <= (Beats * BusBits)'({beat_i, record_q} >> BusBits);
  end

  for (genvar i = 0; i < ArgWords; i++) begin : g_word
    localparam int unsigned Place = place_of(i);

    if (AddressMask[i]) begin : g_address
      logic [63:0] origin_q;

      always_ff @(posedge clk_i) begin
        if (launches_i) origin_q <= registers_i[i+:2];
      end
      assign call_o[i+:2] = in_program_i ? origin_q + record_q[Place+:2] : registers_i[i+:2];
    end else if (!ArgMask[i]) begin : g_unused
      assign call_o[i] = '0;
    end else if (!HighMask[i]) begin : g_scalar
      assign call_o[i] = in_program_i ? record_q[Place] : registers_i[i];
    end
  end
endmodule
