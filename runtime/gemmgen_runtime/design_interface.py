"""One design's ports and arguments, chosen from interface.py and placed in registers."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from gemmgen_runtime.formats import FORMATS, Format
from gemmgen_runtime.interface import (
    CHANNELS,
    FLAG_BITS,
    IMAGE_FLAGS,
    IMAGE_SCALARS,
    MATRICES,
    PROGRAM,
    RECORD_HEAD,
    RECORDS,
    REPEAT,
    SCALARS,
    STEPS,
    UNIT,
    Array,
    Bit,
    Register,
    Role,
    Scalar,
    Step,
    without_gaps,
)

#: Where Vitis puts the first argument.
_FIRST_OFFSET = 0x10


@dataclass(frozen=True)
class Port:
    """One AXI master."""

    index: int
    role: Role
    #: Which of B's ports this is; 0 for A's and C's.
    slice: int = 0

    @property
    def bundle(self) -> str:
        return f"gmem{self.index}"

    @property
    def pointer(self) -> str:
        """The argument that holds the address of this port's matrix."""
        return f"{self.role}{self.slice or ''}"


@dataclass(frozen=True)
class Argument(Register):
    """An argument of one design's kernel, in its register."""

    #: Of the value, or of the elements that it points to, as registers and memory hold them.
    format: Format
    #: The step that it serves, if any.
    step: str | None
    #: Whether this design ever looks at it.
    used: bool
    #: The least and the greatest value, where `format` holds more.
    limits: tuple[int, int] | None

    @property
    def is_pointer(self) -> bool:
        return isinstance(self, Pointer)


@dataclass(frozen=True)
class Pointer(Argument):
    """An argument that is the address of an array, which the kernel reaches through `port`."""

    array: Array
    port: Port


@dataclass(frozen=True)
class Interface:
    """One design's ports, arguments and steps."""

    ports: tuple[Port, ...]
    #: By name, in the kernel's order.
    arguments: Mapping[str, Argument]
    #: Those built in, in the order in which they run.
    steps: tuple[Step, ...]

    @cached_property
    def pointers(self) -> dict[str, Pointer]:
        return {name: a for name, a in self.arguments.items() if isinstance(a, Pointer)}

    @cached_property
    def call_arguments(self) -> dict[str, Argument]:
        """The arguments that describe one call, which are all but the queue's."""
        of_queue = (PROGRAM.name, RECORDS.name, UNIT.name)
        return {name: a for name, a in self.arguments.items() if name not in of_queue}

    @cached_property
    def call_pointers(self) -> dict[str, Pointer]:
        return {name: p for name, p in self.pointers.items() if name in self.call_arguments}

    @cached_property
    def record(self) -> dict[str, Register]:
        """A product's record in a program. An address in it counts from that in its register."""
        used = (argument for argument in self.call_arguments.values() if argument.used)
        return without_gaps(*RECORD_HEAD.values(), *used)

    @cached_property
    def side_arrays(self) -> tuple[Pointer, ...]:
        """The per-column and per-row arrays of the steps that are built in, in their order."""
        arrays = (array for step in self.steps for array in step.arrays)
        return tuple(self.pointers[a.name] for a in arrays if a.shape in ("columns", "rows"))

    @cached_property
    def flag_bits(self) -> dict[str, Bit]:
        """The bits of `flags` that this design looks at."""
        ignored = set(STEPS) - {step.name for step in self.steps}
        if not self.side_arrays:
            ignored.add("columns_per_item")
        if CHANNELS.name not in self.arguments:
            ignored.add("convolution")
        if REPEAT.name not in self.arguments:
            ignored.update(IMAGE_FLAGS.keys() - {"convolution"})
        return {name: bit for name, bit in FLAG_BITS.items() if name not in ignored}

    def ports_of(self, role: Role) -> tuple[Port, ...]:
        return tuple(port for port in self.ports if port.role == role)


def ports(b_ports: int = 1) -> tuple[Port, ...]:
    """A's, B's first and C's, then B's further ones."""
    further = (Port(2 + number, "b", number) for number in range(1, b_ports))
    return (Port(0, "a"), Port(1, "b"), Port(2, "c"), *further)


def build(
    formats: Mapping[str, Format],
    epilogue: Collection[str] = (),
    b_ports: int = 1,
    queues: int = 0,
    convolution: bool = False,
    window_engine: bool = False,
) -> Interface:
    """The interface of a design. `formats` gives the format that each of its spec keys names.

    `queues` is the number of units if they run programs, and else 0.
    """
    masters = ports(b_ports)
    by_role = {port.role: port for port in masters if not port.slice}
    known = {**FORMATS, **formats}

    def pointer(array: Array, step: str | None = None, port: Port | None = None) -> Pointer:
        used = step is None or step in epilogue
        port = port or by_role[array.role]
        fmt, limits = _as_stored(known[array.dtype])
        array = replace(array, limits=array.limits or limits)
        return Pointer(array.name, 0, 64, array.meaning, fmt, step, used, array.limits, array, port)

    def scalar(entry: Scalar, step: str | None = None) -> list[Argument]:
        fmt, limits = _as_stored(known[entry.dtype])
        used = step is None or step in epilogue
        low = Argument(entry.name, 0, 32, entry.meaning, fmt, step, used, entry.limits or limits)
        if not entry.has_high_word:
            return [low]
        meaning = f"the high 32 bits of {entry.name}, for an accumulator of over 32 bits"
        return [
            low,
            replace(low, name=f"{low.name}_hi", meaning=meaning, used=used and fmt.bits > 32),
        ]

    def of_steps(steps: list[Step]) -> list[Argument]:
        scalars = [word for s in steps for entry in s.scalars for word in scalar(entry, s.name)]
        for step in steps:
            for array in step.arrays:
                if array.shape == "matrix":
                    pitch, stride = array.spacing
                    scalars += scalar(Scalar(pitch, f"row pitch of `{array.name}`"), step.name)
                    scalars += scalar(Scalar(stride, "its stride; 0 shares it"), step.name)
        return [*scalars, *(pointer(array, s.name) for s in steps for array in s.arrays)]

    arguments: list[Argument] = [pointer(array) for array in MATRICES]
    arguments += [word for entry in SCALARS for word in scalar(entry)]
    arguments += of_steps([step for step in STEPS.values() if step.reserved])
    # Users' host code relies on this order, so new arguments go last.
    arguments += of_steps([STEPS["dequantize"]] if "dequantize" in epilogue else [])
    for port in masters:
        if port.slice:
            meaning = f"address of B's share on port {port.slice}"
            arguments.append(
                pointer(Array(port.pointer, "b_dtype", "matrix", meaning, "b"), None, port)
            )
    arguments += of_steps([STEPS[name] for name in ("table", "residual") if name in epilogue])
    of_images = [*IMAGE_SCALARS] * (convolution or window_engine)
    of_images += [CHANNELS] * convolution + [REPEAT] * window_engine
    arguments += [word for entry in of_images for word in scalar(entry)]
    if queues:
        arguments += [pointer(PROGRAM), *scalar(RECORDS), *(scalar(UNIT) if queues > 1 else ())]
    steps = tuple(step for step in STEPS.values() if step.name in epilogue)
    return Interface(masters, _placed(arguments), steps)


def _as_stored(fmt: Format) -> tuple[Format, tuple[int, int] | None]:
    """The format that holds values of `fmt`, and their limits if it is a wider one."""
    return fmt.stored, None if fmt.stored == fmt else (fmt.min, fmt.max)


def _placed(arguments: Iterable[Argument]) -> dict[str, Argument]:
    """Gives each the offset that Vitis would: a reserved word follows every argument."""
    placed, offset = {}, _FIRST_OFFSET
    for argument in arguments:
        placed[argument.name] = replace(argument, offset=offset)
        offset += argument.bits // 8 + 4
    return placed
