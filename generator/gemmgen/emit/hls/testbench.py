"""The calls that the generated testbench makes, and the buffers that co-simulation needs."""

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen_runtime.design_interface import Pointer
from gemmgen_runtime.formats import Format
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.records import table_of
from gemmgen_runtime.windows import LINE_ENTRIES, Axis, Windows

#: Each row of C is a burst of its own. The adapter holds far fewer responses than this.
_MANY_BURSTS = 300
#: As in test/program.h.
_RECORDS = 2


def cases(spec: Spec) -> list[Problem]:
    """Small enough for co-simulation, yet across the edges of tiles, words and blocks."""
    block = spec.a_burst * max(spec.per_word(spec.a), spec.per_word(spec.b))
    short_k = 2 * spec.k_width + 1
    problems = []
    for layout in spec.layouts:
        problems += [
            Problem(spec.tile_n + 1, short_k, spec.tile_m + 1, layout, name="four tiles"),
            Problem(spec.pes + 1, block + 1, 2 * spec.lanes + 1, layout, 2, name="a long K"),
        ]
    return [
        *problems,
        *_image_cases(spec),
        Problem(1, short_k, 1, spec.layouts[0], name="one sum, padded with bubbles"),
        Problem(_MANY_BURSTS, 1, 1, spec.layouts[0], name="more writes than an adapter holds"),
        Problem(2, 0, 3, spec.layouts[0], name="the identity"),
        Problem(0, 2, 3, spec.layouts[0], name="nothing to do"),
    ]


def _image_cases(spec: Spec) -> list[Problem]:
    """A call of each operation that is built in. The window engine ignores K, so there it is 0."""
    y, x = Axis(5, 3, taps=3, stride=2, pad=1), Axis(4, 4, taps=2, dilation=2, pad=1)
    pad_value, channels = int(not spec.a.is_float), spec.per_word(spec.a) + 1
    found = {}
    if spec.convolution:
        found["a convolution"] = Windows("convolution", y, x, channels, pad_value)
    if spec.window_lanes:
        channels = min(spec.window_entry + 1, spec.tile_m)
        # With a batch of two, these rows go round the line buffer.
        wide = Axis(LINE_ENTRIES // 8 + 1, 4, taps=3, stride=170)
        found |= {
            "a depthwise filter": Windows("depthwise", y, x, channels, pad_value),
            "sums of long rows": Windows("sum_pool", y, wide, 1, pad_value),
            "repeated maxima": Windows("max_pool", y._replace(out=5, repeat=2), x, channels),
        }
    layout = next((layout for layout in spec.layouts if layout[0] == "N"), "")
    problems = []
    for name, windows in found.items():
        k, m = (windows.terms(spec), spec.lanes + 1) if windows.on_array else (0, windows.channels)
        problems.append(Problem(windows.pixels, k, m, layout, 2, name=name, windows=windows))
    return problems


def steps_case(spec: Spec) -> Problem:
    """The call that is made with every set of the epilogue's steps."""
    return Problem(8, 1, 48, spec.layouts[0], name="the epilogue")


def buffer_words(spec: Spec, problems: list[Problem]) -> dict[str, int]:
    """For each pointer argument, the most words that a call lays out in it."""
    words = {
        name: max(1, *(problem.batch * _item_words(spec, pointer, problem) for problem in problems))
        for name, pointer in spec.interface.call_pointers.items()
    }
    table = table_of(spec).size(_RECORDS) // spec.bus_bytes
    return words | ({"program": table} if spec.programs else {})


def _item_words(spec: Spec, pointer: Pointer, problem: Problem) -> int:
    """As matrices.h lays them out: a spare word ends each row of a matrix, and each packed tile.

    The residual has two, so that its pitch is not C's.
    """
    role, per_word = pointer.array.role, spec.per_word(pointer.format)
    if not pointer.used:
        return 0
    if pointer.array.shape == "lookup":
        return ceil_div(256, per_word)
    if pointer.array.shape != "matrix":
        return ceil_div(problem.n if pointer.array.shape == "rows" else problem.m, per_word)
    if windows := problem.windows:
        row_words = ceil_div(windows.channels, per_word) + 1
        if pointer.name == "a":
            return windows.y.size * windows.x.size * row_words
        if pointer.name == "b" and not windows.on_array:
            return windows.taps * row_words
    lines = problem.m if role == "b" else problem.n
    if stream := spec.streams.get(role):
        pitch = stream.tile_words(min(lines, stream.tile), problem.k) + 1
        return ceil_div(lines, stream.tile) * pitch
    rows, cols = lines, problem.m if role == "c" else problem.k
    if (role == "a" and problem.a_transposed) or (role == "b" and not problem.b_transposed):
        rows, cols = cols, rows
    return rows * (ceil_div(cols, per_word) + 1 + (pointer.name == "residual"))


def scale_patterns(fmt: Format) -> tuple[int, ...]:
    """A block format's scale of 1, and the bits of it that may vary for scales of 1/8 to 2."""
    if not fmt.block:
        return ()
    scale = fmt.block.scale
    mantissa = max(scale.bits - scale.exp_bits - 1, 0)
    return ((1 << (scale.exp_bits - 1)) - 1) << mantissa, (4 << mantissa) - 1
