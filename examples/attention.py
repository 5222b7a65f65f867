"""Attention for several heads at once: two batched calls, with the softmax on the host."""

import sys
from pathlib import Path

import numpy as np

import gemmgen

SPEC = gemmgen.load(Path(__file__).with_name("float_layers.yaml"))


def softmax(scores):
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def attend(device, q, k, v):
    # K is stored token by token, like Q, so this is NT. The epilogue divides by sqrt(depth).
    scores = device.matmul(q, k.swapaxes(1, 2), alpha=q.shape[-1] ** -0.5)
    return device.matmul(softmax(scores), v)


def main(backend="rtl", heads=3, tokens=20, depth=16):
    q, k, v = np.random.default_rng(0).standard_normal((3, heads, tokens, depth), np.float32)

    with gemmgen.accelerator(SPEC, backend) as device:  # on a board: Accelerator.pynq("gemm.bit")
        mixed = attend(device, q, k, v)

    weights = softmax(np.einsum("hqd,hkd->hqk", q, k, dtype=np.float64) / np.sqrt(depth))
    np.testing.assert_allclose(mixed, weights @ v, atol=1e-5)
    print(f"{heads} heads agree with numpy, in {device.cycles:,} cycles")


if __name__ == "__main__":
    main(*sys.argv[1:2])
