"""Random designs that walk images, and awkward windows for them."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Any

from gemmgen.design.keys import EPILOGUES, ROUNDINGS
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.sim.cases.draws import Trial, draw_arithmetic, draw_spec, draw_trial, work
from gemmgen_runtime.interface import IMAGE_FLAGS
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.windows import LINE_ENTRIES, MOST_STEP, Axis, Windows

#: Rough cycles of one call, and of the few that go round the line buffer.
_MOST_WORK, _MOST_LONG_WORK = 3_000, 16_000


def draw_image_spec(rng: Random) -> Spec:
    """A small design with `convolution` or `window_lanes`. Most of them are for bytes."""
    return draw_spec(rng, _arithmetic)


def _arithmetic(rng: Random) -> dict[str, Any]:
    if rng.random() < 0.3:
        return {**draw_arithmetic(rng), "convolution": True}
    a, b, out = rng.choices(["int8", "uint8"], k=3)
    steps = [step for step in (*EPILOGUES, "table", "residual") if rng.random() < 0.5]
    on_bytes = "table" in steps or "residual" in steps
    lanes = rng.choice([0, 1, 2, 4, 4, 8, 16, 32])
    return {
        "dtype": a,
        "b_dtype": b,
        "acc_dtype": rng.choice(["int32"] * 5 + ["int16", "uint32", "int48"]),
        "out_dtype": out if on_bytes else rng.choice([out, "int32"]),
        "epilogue": sorted({*steps, "requantize"}) if on_bytes else steps,
        "rounding": rng.choice(ROUNDINGS),
        "convolution": not lanes or rng.random() < 0.6,
        "window_lanes": lanes,
    }


def draw_image_trial(spec: Spec, rng: Random, operation: str | None = None) -> Trial:
    """One call that walks an image, by default with any operation that is built in."""
    built_in = [name for name in IMAGE_FLAGS if name in spec.interface.flag_bits]
    operation = operation or rng.choice(built_in)
    long = operation != "convolution" and rng.random() < 0.1
    while True:
        problem = _problem(spec, rng, operation, long)
        assert problem.windows is not None
        most = _MOST_LONG_WORK if long else _MOST_WORK
        if problem.windows.is_one_call(spec) and work(spec, problem) <= most:
            return replace(draw_trial(spec, rng), problem=problem)


def _problem(spec: Spec, rng: Random, operation: str, long: bool) -> Problem:
    on_array, word = operation == "convolution", spec.per_word(spec.a)
    y, x = (_axis(rng, on_array) for _ in "yx")
    m = _count(rng, spec.lanes if on_array else spec.window_lanes, word, spec.tile_m)
    channels = _count(rng, word, word, word * spec.a_burst) if on_array else m
    if long:  # more pixels than the line buffer holds, under windows far apart
        width = rng.randint(30, 900)
        x = x._replace(size=width, stride=rng.randint(10, 200), out=rng.randint(1, 4))
        y = y._replace(size=LINE_ENTRIES // width + rng.randint(1, 6))
        y = y._replace(out=y.repeat * (y.size // y.stride + 1))
    fmt = spec.a
    least, most = (
        (0, 0) if fmt.is_float else (max(fmt.min, -(1 << 31)), min(fmt.max, (1 << 31) - 1))
    )
    windows = Windows(
        operation, y, x, channels, rng.choice([least, most, rng.randint(least, most)])
    )
    n = windows.pixels - rng.choice([0, 0, 0, rng.randrange(x.out)])
    layout = rng.choice([layout for layout in spec.layouts if layout[0] == "N"])
    k = windows.taps * (channels if on_array else 1)
    return Problem(n, k, m, layout, rng.choice([1, 1, 1, 2, 3]), windows=windows)


def _count(rng: Random, *edges: int) -> int:
    near = rng.choice(edges) * rng.choice([1, 1, 1, 2, 3]) + rng.choice([-1, 0, 0, 1])
    return max(rng.choice([near, near, near, 1, 3, rng.randint(1, max(near, 1))]), 1)


def _axis(rng: Random, on_array: bool) -> Axis:
    def small(*usual: int) -> int:
        return rng.choice(usual) if rng.random() < 0.98 else MOST_STEP

    size = rng.choice([0, 1, 2, 3, 4, 5, 7, 8, 11, 17]) if rng.random() < 0.9 else 1
    axis = Axis(size, 1, small(1, 1, 2, 3, 3, 3, 5), small(1, 1, 1, 2, 2, 3), small(1, 1, 1, 2, 3))
    axis = axis._replace(pad=small(0, 0, 1, axis.span // 2 % 256, rng.randrange(4)))
    repeat = 1 if on_array else rng.choice([1, 1, 1, 1, 2, 3])
    padded = size + axis.pad + rng.choice([0, axis.pad, rng.randrange(4)])
    places = max((padded - axis.span) // axis.stride + 1, 1)
    return axis._replace(out=places * repeat - rng.randrange(repeat), repeat=repeat)


def simpler_windows(problem: Problem) -> Iterator[Problem]:
    """Problems that differ in one respect, for making a failure smaller. Each is still one call."""
    windows = problem.windows
    assert windows is not None
    yield replace(problem, batch=1)
    fewer = windows._replace(channels=ceil_div(windows.channels, 2))
    others = [fewer]
    for name, axis in (("y", windows.y), ("x", windows.x)):
        plain = {"out": 1, "taps": 1, "stride": 1, "dilation": 1, "pad": 0, "repeat": 1, "size": 0}
        for field, least in plain.items():
            for value in (least, max(getattr(axis, field) // 2, least)):
                change: dict[str, Any] = {name: axis._replace(**{field: value})}
                others.append(windows._replace(**change))
    for other in others:
        k, m = (other.channels, problem.m) if other.on_array else (1, other.channels)
        yield replace(problem, n=other.pixels, k=other.taps * k, m=m, windows=other)
    if windows.on_array:
        yield replace(problem, m=ceil_div(problem.m, 2))
