"""One call's worth of work."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from gemmgen_runtime.machine import Machine
from gemmgen_runtime.windows import Windows

#: The epilogue steps that only some calls have on. Each is a field of `Problem`.
OWN_STEPS = ("table", "residual")


@dataclass(frozen=True)
class Problem:
    """`batch` products C[n×m] = A[n×k] · B[k×m] in one call. A workload makes `count` calls."""

    n: int
    k: int
    m: int
    layout: str = "NN"
    batch: int = 1
    count: int = 1
    name: str = ""
    #: The names of all a model's layers that this stands for.
    merged: tuple[str, ...] = field(default=(), compare=False, repr=False)
    #: Those layers' phases in an ONNX model. The host works between phases, so programs end there.
    phases: tuple[int, ...] = field(default=(), compare=False, repr=False)
    #: Where A is an image. `n` is then the pixels of a result. `k` is the taps times the channels
    #: for a convolution, before the design pads those, and the taps for the window engine.
    windows: Windows | None = None
    #: A convolution's groups. Each is one of the `batch` products, so `k`, `m` and
    #: `windows.channels` are those of one group.
    groups: int = 1
    table: bool = False
    residual: bool = False
    #: The elements from one pixel of the image to the next, and from one row of C to the next,
    #: where that is a slice of a wider one. Only the cycle model looks at them.
    pitches: tuple[int, int] = (0, 0)
    #: Whether no step is on but `table` and `residual`, as for a maximum or a copy of an image.
    is_bare: bool = False

    @classmethod
    def of_images(cls, windows: Windows, m: int, images: int = 1, groups: int = 1) -> Problem:
        """`m` and `windows.channels` are those of one group."""
        k = windows.taps * (windows.channels if windows.on_array else 1)
        return cls(windows.pixels, k, m, batch=images * groups, windows=windows, groups=groups)

    @property
    def images(self) -> int:
        return self.batch // self.groups

    @property
    def is_for_engine(self) -> bool:
        return self.windows is not None and not self.windows.on_array

    @property
    def is_depthwise(self) -> bool:
        """Whether each channel of the result is a weighted sum over one channel of the image."""
        if self.windows is None or not self.windows.on_array:
            return self.windows is not None and self.windows.has_weights
        return self.groups > 1 and self.windows.channels == self.m == 1

    @property
    def call(self) -> Problem:
        """With only what decides the cycles of one call."""
        windows = self.windows and self.windows._replace(pad_value=0)
        shape = self.n, self.k, self.m, self.layout, self.batch
        more = self.groups, self.table, self.residual, self.pitches, self.is_bare
        return Problem(*shape, 1, "", (), (), windows, *more)

    def as_run_on(self, design: Machine) -> Problem | None:
        """The part of it that the design does, or None where the host does it all.

        A filter that the design cannot slide is a plain product, after im2col on the host.
        """
        lacking = {step: False for step in OWN_STEPS if step not in design.epilogue}
        if self.windows is None:
            has_more = any(getattr(self, step) for step in lacking)
            return replace(self, **lacking) if has_more else self  # type: ignore[arg-type]
        own = replace(self, **lacking)  # type: ignore[arg-type]
        forms = [own._as("depthwise"), own._as("convolution")] if own.is_depthwise else [own]
        for form in forms:
            assert form.windows is not None
            if form.windows.is_built_in(design) and not form.windows.past_limits(design):
                layouts = (x for x in (self.layout, *design.layouts) if x[0] == "N")
                return replace(form, layout=next(layouts, self.layout))
        return replace(forms[-1], windows=None, groups=1) if self.windows.has_weights else None

    def _as(self, operation: str) -> Problem:
        """A depthwise layer for the window engine, or with a group for each channel."""
        assert self.windows is not None
        channels = self.m * self.groups
        m, groups = (1, channels) if operation == "convolution" else (channels, 1)
        windows = self.windows._replace(operation=operation, channels=m)
        return replace(self, m=m, batch=self.images * groups, groups=groups, windows=windows)

    @property
    def macs(self) -> int:
        """Multiply-accumulates in one call."""
        if self.windows and not self.windows.has_weights:
            return 0
        return self.batch * self.n * self.k * self.m

    @property
    def a_transposed(self) -> bool:
        return self.layout[0] == "T"

    @property
    def b_transposed(self) -> bool:
        return self.layout[1] == "T"


@dataclass(frozen=True)
class RepeatedProblem(Problem):
    """Calls with weights that another problem of the work has too, so they need no more room."""
