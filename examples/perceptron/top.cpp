// Three stream blocks in one dataflow region. ../perceptron.py generates them.
#include <ap_axi_sdata.h>
#include <hls_stream.h>

#include "first/hls/kernel/block.h"
#include "second/hls/kernel/block.h"
#include "third/hls/kernel/block.h"

using Axis = hls::stream<ap_axiu<64, 1, 0, 0>>;

void perceptron(Axis &s_axis_a, Axis &m_axis_c) {
#pragma HLS interface mode=axis port=s_axis_a
#pragma HLS interface mode=axis port=m_axis_c
#pragma HLS interface mode=ap_ctrl_none port=return
#pragma HLS dataflow
  hls::stream<gemmgen::Packet<64>> first_out, second_out;
  first_block(s_axis_a, first_out);
  second_block(first_out, second_out);
  third_block(second_out, m_axis_c);
}
