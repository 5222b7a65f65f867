// Prints the offsets, in words, that the planners give for images with the largest pitches.
#include <cstdio>

#include "kernel/convolution.h"
#include "kernel/window_reads.h"

using namespace gemm_impl;

static ImageJob far_job(const Axis &y, const Axis &x) {
  ImageJob job = {};
  job.m = 1;
  job.batch = 5;
  job.stride = (1 << 30) - 1;
  job.pitch = (1 << 30) - 5;
  job.image = {kConvolution, y, x, (1 << 30) - 3, 1, 1, 0};
  return job;
}

static void convolve(const char *name, const Axis &y, const Axis &x, uint16_t out_width) {
  ImageJob job = far_job(y, x);
  job.n = 259;
  job.k = y.taps * x.taps * kChannelsPerWord;
  job.image.out_width = out_width;
  ImageJobStream jobs;
  Requests requests;
  WordOrderStream orders;
  jobs.write(job);
  plan_convolution(jobs, requests, orders);
  while (!orders.empty()) orders.read();
  while (!requests.empty()) {
    const Request request = requests.read();
    for (unsigned long long i = 0; i < request.length; ++i) std::printf("%s %llu\n", name, request.offset + i);
  }
}

int main() {
  // Along the short axis, the one window has a tap in the padding and a tap at pixel 254.
  const Axis longest = {65535, 2, 254, 255, 255, 1}, shorter = {255, 2, 1, 255, 1, 1};
  convolve("down", longest, shorter, 1);
  convolve("across", shorter, longest, 259);

  Blocks blocks;
  plan_pixels(far_job({9, 1, 1, 1, 0, 1}, shorter), blocks);
  for (Block block = blocks.read(); !block.end; block = blocks.read()) {
    std::printf("row %llu\n", static_cast<unsigned long long>(block.offset));
  }
}
