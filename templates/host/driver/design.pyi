from collections.abc import Mapping
from typing import Any

from gemmgen_runtime.split import Units
from gemmgen_runtime.stream import Stream

from .tables import Design, Step

KERNEL: str
BUS_BYTES: int
LAYOUTS: list[str]
EPILOGUE: list[str]
DESIGN: Design
ELEMENTS: Mapping[str, tuple[Any, int]]
LIMITS: Mapping[str, tuple[int, int]]
STEPS: Mapping[str, Step]
SIDE_ARRAYS: Mapping[str, str]
BANKS: list[Mapping[str, range]]
BANK_KIND: str
BANK_BYTES: int | None
SPLIT: Units
STREAMS: Mapping[str, Stream]
CTRL: int
AP_START: int
AP_DONE: int
AP_IDLE: int
ARGUMENTS: Mapping[str, tuple[int, int]]
FLAGS: Mapping[str, int]
STATUS: int
FAULTS: Mapping[int, str]
COUNTERS: Mapping[str, int]
