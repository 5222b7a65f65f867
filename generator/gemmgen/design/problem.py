"""One call's worth of work."""

from dataclasses import dataclass, field

from gemmgen_runtime.windows import Windows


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
