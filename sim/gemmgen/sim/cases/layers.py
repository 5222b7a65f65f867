"""Whole layers on images, of any size and with groups, and their right answers.

A `Case` is one call of the kernel. A layer is what the driver takes, and may cut into several.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.sim.cases import stimulus
from gemmgen.sim.cases.case import SolvedProblem
from gemmgen_runtime import reference
from gemmgen_runtime.image_split import merged_groups
from gemmgen_runtime.reference.arithmetic import Array
from gemmgen_runtime.reference.epilogue import finish
from gemmgen_runtime.reference.subnormals import may_reach_cores
from gemmgen_runtime.reference.windows import unfolded, window_sums


def random_layer(
    spec: Spec,
    problem: Problem,
    rng: np.random.Generator,
    *,
    image: Array | None = None,
    steps: Collection[str] | None = None,
    options: Mapping[str, Any] | None = None,
) -> SolvedProblem:
    """As `random_product`. A is the NHWC images, and B the HWIO filter, which pooling ignores.

    C has a row for each pixel, and the channels of all groups side by side.
    """
    windows = problem.windows
    assert windows is not None
    y, x, channels = windows.y, windows.x, windows.channels if windows.on_array else 1
    a_shape = (problem.images, y.size, x.size, windows.channels * problem.groups)
    b_shape = (windows.taps * channels, problem.m * problem.groups)
    drawn, weights = stimulus.random_operands(spec, a_shape, b_shape, rng)
    image = drawn if image is None else image
    weights = weights.reshape(y.taps, x.taps, channels, -1)
    sums = layer_sums(spec, problem, image, weights)
    epilogue = stimulus.random_epilogue(spec, sums, spec.epilogue if steps is None else steps, rng)
    epilogue = replace(epilogue, **options or {})
    expected = flushed = finish(spec, sums, epilogue)
    if spec.acc.is_float and may_reach_cores(spec, image, weights):
        sums = layer_sums(spec, problem, image, weights, flush=True)
    if spec.acc.is_float or "dequantize" in spec.epilogue:
        flushed = finish(spec, sums, epilogue, flush=True)
    return SolvedProblem(spec, problem, image, weights, epilogue, expected, flushed)


def layer_sums(
    spec: Spec, problem: Problem, image: Array, weights: Any, flush: bool = False
) -> Array:
    windows = problem.windows
    assert windows is not None
    if not windows.on_array:
        by_tap = weights.reshape(windows.taps, -1) if windows.has_weights else None
        return window_sums(spec, windows, image, windows.pixels, by_tap)
    products = layer_products(spec, problem, image, weights)
    return np.concatenate([reference.product(spec, a, b, flush=flush) for a, b in products], -1)


def layer_products(
    spec: Spec, problem: Problem, image: Any, weights: Any
) -> Iterator[tuple[Array, Array]]:
    """A convolution's A and B for each run of groups that share a call.

    The zeros between those groups are kept, since they decide which floats are summed together.
    They would spread a NaN or an infinity, so the driver then gives each group a call.
    """
    assert problem.windows is not None
    channels, m = problem.windows.channels, problem.m
    merged = merged_groups(spec, channels, m, problem.groups) if np.isfinite(image).all() else 1
    for first in range(0, problem.groups, merged):
        count = min(merged, problem.groups - first)
        windows = problem.windows._replace(channels=count * channels)
        b = np.zeros((windows.taps, windows.tap_terms(spec), count * m), weights.dtype)
        for at in range(count):
            own = weights[..., (first + at) * m :][..., :m].reshape(-1, channels, m)
            b[:, at * channels : (at + 1) * channels, at * m : (at + 1) * m] = own
        read = image[..., first * channels : (first + count) * channels]
        terms = windows.terms(spec)
        yield unfolded(spec, windows, read, windows.pixels, terms), b.reshape(terms, -1)
