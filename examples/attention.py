"""Attention for several heads at once: two batched calls, with the softmax on the host."""

import sys
from pathlib import Path

import numpy as np

import gemmgen

SPEC = gemmgen.load(Path(__file__).with_name("float_layers.yaml"))


def softmax(scores):
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def main(backend="both", heads=3, tokens=20, depth=16):
    q, k, v = np.random.default_rng(0).standard_normal((3, heads, tokens, depth), np.float32)

    # K is stored token by token, like Q, so this is NT. The epilogue divides by sqrt(depth).
    scores = gemmgen.simulate(
        SPEC, q, k.swapaxes(1, 2), layout="NT", alpha=depth**-0.5, backend=backend
    )
    assert scores.ok, scores
    mixed = gemmgen.simulate(SPEC, softmax(scores.c), v, backend=backend)
    assert mixed.ok, mixed

    weights = softmax(np.einsum("hqd,hkd->hqk", q, k, dtype=np.float64) / np.sqrt(depth))
    np.testing.assert_allclose(mixed.c, weights @ v, atol=1e-5)
    print(f"Q K'  {scores.summary}\nP V   {mixed.summary}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
