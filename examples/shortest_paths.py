"""All-pairs shortest paths by repeated min-plus squaring, against scipy. Needs `scipy`."""

import sys

import numpy as np
from scipy.sparse.csgraph import shortest_path

import gemmgen

#: "No path" is the identity of min: it absorbs in a sum, in integers too.
NO_PATH = {"int32": np.iinfo(np.int32).max, "float32": np.inf}


def all_pairs(dtype, lengths, backend):
    spec = gemmgen.Spec(
        dtype=dtype, map_op="add", reduce_op="min", pes=4, lanes=2, tile_n=16, tile_m=16
    )
    distances = np.where(np.isinf(lengths), NO_PATH[dtype], lengths).astype(dtype)
    with gemmgen.accelerator(spec, backend) as device:  # on a board: Accelerator.pynq("gemm.bit")
        paths, hops = device.upload(distances, "a"), 1
        while hops < len(lengths) - 1:  # each squaring doubles the edges that a path may have
            paths, hops = device.matmul(paths, paths, on_device=True), 2 * hops
        distances = paths.numpy()
    return np.where(distances == NO_PATH[dtype], np.inf, distances)


def main(backend="rtl", nodes=17, dtypes=tuple(NO_PATH)):
    rng = np.random.default_rng(0)
    has_edge = rng.random((nodes, nodes)) < 2 / nodes
    # Whole lengths add up exactly in both types, so the comparison needs no tolerance.
    lengths = np.where(has_edge, rng.integers(1, 1000, (nodes, nodes)), np.inf)
    np.fill_diagonal(lengths, 0)
    expected = shortest_path(lengths)

    for dtype in dtypes:
        np.testing.assert_array_equal(all_pairs(dtype, lengths, backend), expected)
        unreachable = np.isinf(expected).sum()
        print(f"{dtype}: all {expected.size} pairs equal scipy's, {unreachable} without a path")


if __name__ == "__main__":
    main(*sys.argv[1:2])
