// The AXI4-Lite slave, with the ap_ctrl_hs block that Vitis gives a kernel at 0x00 to 0x0C.
// It serves one write and one read at a time, always answers OKAY, and reads unmapped words as 0.
module gg_control #(
  parameter int unsigned         AddrBits    = 12,
  parameter int unsigned         ArgWords    = 8,   // counted from address 0
  parameter logic [ArgWords-1:0] ArgMask     = '1 << 4,  // the words that hold an argument
  parameter int unsigned         StatusBase  = 128,  // in words
  parameter int unsigned         StatusWords = 2
) (
  input  logic                         clk_i,
  input  logic                         rst_i,

  input  logic                         aw_valid_i,
  output logic                         aw_ready_o,
  input  logic [AddrBits-1:0]          aw_addr_i,
  input  logic                         w_valid_i,
  output logic                         w_ready_o,
  input  logic [31:0]                  w_data_i,
  input  logic [3:0]                   w_strobes_i,
  output logic                         b_valid_o,
  input  logic                         b_ready_i,
  input  logic                         ar_valid_i,
  output logic                         ar_ready_o,
  input  logic [AddrBits-1:0]          ar_addr_i,
  output logic                         r_valid_o,
  input  logic                         r_ready_i,
  output logic [31:0]                  r_data_o,

  output logic                         start_o,    // high until done_i
  output logic                         restart_o,  // a start was written, and dropped, meanwhile
  input  logic                         done_i,
  output logic                         interrupt_o,
  output logic [ArgWords-1:0][31:0]    args_o,
  input  logic [StatusWords-1:0][31:0] status_i
);
  localparam int unsigned Ctrl = 0, Gie = 1, Ier = 2, Isr = 3;

  typedef logic [AddrBits-3:0] word_t;

  logic [3:0] unused_byte_addr;
  assign unused_byte_addr = {aw_addr_i[1:0], ar_addr_i[1:0]};

  // ---- Writes: address, then data, then the response ----

  word_t write_word_q;
  logic write;

  assign aw_ready_o = !w_ready_o && !b_valid_o;
  assign write      = w_valid_i && w_ready_o;

  always_ff @(posedge clk_i) begin
    if (aw_ready_o) write_word_q <= aw_addr_i[AddrBits-1:2];
    if (rst_i) begin
      {w_ready_o, b_valid_o} <= '0;
    end else begin
      w_ready_o <= w_ready_o ? !w_valid_i : aw_valid_i && aw_ready_o;
      b_valid_o <= b_valid_o ? !b_ready_i : write;
    end
  end

  for (genvar i = 0; i < ArgWords; i++) begin : g_word
    if (ArgMask[i]) begin : g_argument
      logic [3:0][7:0] value_q;

      always_ff @(posedge clk_i) begin
        if (rst_i) begin
          value_q <= '0;
        end else if (write && write_word_q == i) begin
          for (int b = 0; b < 4; b++) if (w_strobes_i[b]) value_q[b] <= w_data_i[8*b+:8];
        end
      end
      assign args_o[i] = value_q;
    end else begin : g_reserved
      assign args_o[i] = '0;
    end
  end

  // ---- Start, done and the interrupt ----

  word_t read_word_q;
  logic [3:0] addressed_q, writes_low_byte;
  logic [1:0] ier_q, isr_q, reading_q;
  logic done_q, auto_restart_q, gie_q, starts;

  // These four registers are decoded with the address, a cycle before the data can come.
  always_ff @(posedge clk_i) begin
    if (aw_ready_o) addressed_q <= aw_addr_i[AddrBits-1:4] == 0 ? 4'b1 << aw_addr_i[3:2] : '0;
  end

  assign writes_low_byte = write && w_strobes_i[0] ? addressed_q : '0;
  assign starts = writes_low_byte[Ctrl] && w_data_i[0];

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      {start_o, restart_o, done_q, auto_restart_q, gie_q, ier_q, isr_q, interrupt_o} <= '0;
    end else begin
      start_o     <= starts || (done_i ? auto_restart_q : start_o);
      restart_o   <= starts && start_o && !done_i;
      done_q      <= done_i || (done_q && !(reading_q[0] && read_word_q == word_t'(Ctrl)));
      isr_q       <= (writes_low_byte[Isr] ? isr_q ^ w_data_i[1:0] : isr_q) | (done_i ? ier_q : '0);
      interrupt_o <= gie_q && isr_q != 0;
      if (writes_low_byte[Ctrl]) auto_restart_q <= w_data_i[7];
      if (writes_low_byte[Gie]) gie_q <= w_data_i[0];
      if (writes_low_byte[Ier]) ier_q <= w_data_i[1:0];
    end
  end

  // ---- Reads: each group of registers picks its word, then the groups are merged ----

  // More arguments than a group holds would make a slow multiplexer.
  localparam int unsigned FirstArg = Isr + 1, GroupWords = 32;
  localparam int unsigned ArgGroups = (ArgWords - FirstArg + GroupWords - 1) / GroupWords;

  logic [ArgGroups-1:0][31:0] arg_words_q;
  logic [31:0] control_word_q, status_word_q, merged;

  assign ar_ready_o = reading_q == 0 && !r_valid_o;

  for (genvar g = 0; g < ArgGroups; g++) begin : g_group
    localparam int unsigned First = FirstArg + g * GroupWords;

    logic [GroupWords-1:0][31:0] words;  // by the low bits of their addresses
    logic is_addressed;

    for (genvar i = First; i < First + GroupWords; i++) begin : g_place
      if (i < ArgWords) begin : g_argument
        assign words[i%GroupWords] = args_o[i];
      end else begin : g_unmapped
        assign words[i%GroupWords] = '0;
      end
    end

    assign is_addressed = 32'(read_word_q) >= First && 32'(read_word_q) < First + GroupWords;

    always_ff @(posedge clk_i) begin
      if (reading_q[0]) arg_words_q[g] <= is_addressed ? words[32'(read_word_q)%GroupWords] : '0;
    end
  end

  always_comb begin
    merged = control_word_q | status_word_q;
    for (int g = 0; g < ArgGroups; g++) merged |= arg_words_q[g];
  end

  always_ff @(posedge clk_i) begin
    if (ar_ready_o) read_word_q <= ar_addr_i[AddrBits-1:2];

    if (reading_q[0]) begin
      {control_word_q, status_word_q} <= '0;
      case (32'(read_word_q))
        Ctrl: begin
          control_word_q[3:0] <= {done_q, !start_o, done_q, start_o};  // ready, idle, done, start
          control_word_q[7]   <= auto_restart_q;
          control_word_q[9]   <= interrupt_o;
        end
        Gie:     control_word_q[0] <= gie_q;
        Ier:     control_word_q[1:0] <= ier_q;
        Isr:     control_word_q[1:0] <= isr_q;
        default: ;
      endcase
      if (32'(read_word_q ^ word_t'(StatusBase)) < StatusWords) begin
        status_word_q <= status_i[read_word_q[$clog2(StatusWords)-1:0]];
      end
    end
    if (reading_q[1]) r_data_o <= merged;

    if (rst_i) begin
      {reading_q, r_valid_o} <= '0;
    end else begin
      reading_q <= {reading_q[0], ar_valid_i && ar_ready_o};
      r_valid_o <= r_valid_o ? !r_ready_i : reading_q[1];
    end
  end
endmodule
