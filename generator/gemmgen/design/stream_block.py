"""The sizes of a stream block, which both outputs, the rules and the models share."""

from dataclasses import dataclass
from functools import cached_property

from gemmgen.base.errors import InputError
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen_runtime.formats import Format
from gemmgen_runtime.intmath import ceil_div

#: Bands of A that may be under way in a block at once.
BANDS = 8


@dataclass(frozen=True)
class StreamBlock:
    spec: Spec

    @property
    def k(self) -> int:
        return self._shape[0]

    @property
    def m(self) -> int:
        return self._shape[1]

    @property
    def _shape(self) -> tuple[int, int]:
        assert self.spec.weights
        return self.spec.weights

    def words(self, count: int, fmt: Format) -> int:
        """The bus words of `count` values, starting from a new word."""
        return ceil_div(count * fmt.stored.bits, 8 * self.spec.bus_bytes)

    @property
    def a_words(self) -> int:
        """Of one row, as are `b_words` and `c_words`."""
        return self.words(self.k, self.spec.a)

    @property
    def b_words(self) -> int:
        return self.words(self.m, self.spec.b)

    @property
    def c_words(self) -> int:
        return self.words(self.m, self.spec.out)

    @cached_property
    def arrays(self) -> dict[str, Format]:
        """The epilogue's values for each column, in the order in which they follow B."""
        return {pointer.name: pointer.format for pointer in self.spec.interface.side_arrays}

    @cached_property
    def scalars(self) -> dict[str, Format]:
        """Its single values, which follow those in a word each."""
        names = (scalar.name for step in self.spec.interface.steps for scalar in step.scalars)
        return {name: self.spec.interface.arguments[name].format for name in names}

    @property
    def side_words(self) -> int:
        return sum(self.words(self.m, fmt) for fmt in self.arrays.values())

    @property
    def value_words(self) -> int:
        return self.side_words + len(self.scalars)

    @property
    def steps(self) -> int:
        return ceil_div(self.k, self.spec.k_width)

    @property
    def depth(self) -> int:
        """Words in the RAM of B. Each has all that the lanes need in one cycle."""
        return self.steps * self.spec.inner_m

    @property
    def weight_bits(self) -> int:
        return self.spec.lanes * self.spec.k_width * self.spec.b.stored.bits

    @property
    def chunk(self) -> int:
        """Columns of B that one cycle of loading brings, and so one bank of its RAM holds."""
        return min(self.spec.lanes, self.spec.per_word(self.spec.b))

    @property
    def row_pieces(self) -> int:
        """Cycles in which the C++ takes a row of A."""
        return ceil_div(self.steps, self.spec.a_width)

    @property
    def row_slices(self) -> int:
        """Cycles in which a row of C passes the epilogue."""
        return ceil_div(self.m, self.spec.store_elements)

    def require_shape(self, shape: tuple[int, ...], name: str = "b") -> None:
        if shape[-2:] != (self.k, self.m):
            turned = "; it looks transposed" if shape[-2:] == (self.m, self.k) else ""
            raise InputError(
                f"{name} is {' x '.join(map(str, shape)) or 'one number'}, but weights is "
                f"[{self.k}, {self.m}], so B must have {self.k} rows and {self.m} columns{turned}"
            )

    def require_work(self, problem: Problem) -> None:
        """A product is a frame for each batch item."""
        self.require_shape((problem.k, problem.m), f"B of {problem.name or 'the work'}")
        if problem.layout != "NN":
            raise InputError(f"layout is {problem.layout}, but a stream block takes rows; use NN")
        if not problem.n * problem.batch:
            raise InputError("the work has no rows, but a frame of a stream block needs one")


@dataclass(frozen=True)
class BuiltIn:
    """Weights that `generate` builds in, as bit patterns."""

    #: By address in the RAM of B, and then by lane and by k.
    weights: list[list[int]]
    #: By name, with a value for each column.
    arrays: dict[str, list[int]]
    scalars: dict[str, int]


def require_memory_kernel(spec: Spec, command: str, need: str) -> None:
    if spec.is_stream_block:
        raise InputError(
            f"ports is stream, but {command} needs a kernel {need}, and a stream block has only "
            "streams; try it with `simulate`, or set ports: memory and take weights out"
        )
