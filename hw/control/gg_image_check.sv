// The limits that every call on an image must keep. The window engine has more of its own.
module gg_image_check (
  input  logic           clk_i,
  input  gg_pkg::image_t image_i,
  input  logic           a_transposed_i,
  output logic           is_bad_o        // two cycles after the inputs
);
  logic [3:0] operation;
  logic walks_q, is_several_q, no_windows_q, no_channels_q, no_repeats_q, unused;

  assign operation = image_i.operation;
  assign unused    = ^image_i;

  always_ff @(posedge clk_i) begin
    walks_q       <= operation != '0;
    is_several_q  <= (operation & (operation - 1'b1)) != '0;
    no_windows_q  <= image_i.y.taps == 0 || image_i.y.stride == 0 || image_i.y.dilation == 0 ||
                     image_i.x.taps == 0 || image_i.x.stride == 0 || image_i.x.dilation == 0 ||
                     image_i.out_width == 0;
    no_channels_q <= image_i.operation.convolution && image_i.channels == 0;
    no_repeats_q  <= !image_i.operation.convolution &&
                     (image_i.y.repeats == 0 || image_i.x.repeats == 0);
    is_bad_o      <= walks_q &&
                     (is_several_q || a_transposed_i || no_windows_q || no_channels_q || no_repeats_q);
  end
endmodule
