"""A session on the C++: one build, one process, and device memory that lasts between calls."""

import signal
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, get_args

from gemmgen.base.child import Child
from gemmgen.base.errors import InputError, ToolError
from gemmgen.base.progress import Progress
from gemmgen.design.spec import Spec
from gemmgen.sim.hls import programs, wire
from gemmgen.sim.hls.compile import Patch, build
from gemmgen.sim.session import Arguments, DeviceMemory, Ending, Session, live_image, reporter

Mode = Literal["fast", "bounded"]

#: The harness's own status when it runs out of memory or cannot use its pipes.
_SYSTEM_ERROR = 3
_QUOTED_LINES = 20
_STAGES = {"fast": "HLS C++", "bounded": "HLS C++ with bounded streams"}


def open_session(
    spec: Spec,
    *,
    mode: Mode = "fast",
    sanitize: bool = False,
    patch: Patch | None = None,
    optimize: bool = True,
    progress: Progress | None = None,
) -> "HlsSession":
    """Builds the design's simulator, unless it is in the cache. It checks no rules.

    `fast` runs small calls in call order, as Vitis does, and large ones with deep but bounded
    streams. `bounded` holds every stream to its declared depth. Both share one build.
    """
    if mode not in get_args(Mode):
        raise InputError(f"mode is {mode!r}, but it must be one of {', '.join(get_args(Mode))}")
    program = build(spec, sanitize=sanitize, patch=patch, optimize=optimize, progress=progress)
    return HlsSession(spec, program, mode)


class HlsSession(Session):
    """The counters are the words, `compute`, and the bubbles, `hazard`, that went down the B chain.

    The window engine's taps count as words. Bounded streams add `total`: the cycles under ideal
    memory, given II=1. Every unit is the same kernel, so their calls take turns.
    """

    def __init__(self, spec: Spec, program: Path, mode: Mode) -> None:
        self.spec, self.memory = spec, DeviceMemory(spec.bus_bytes)
        self._program, self._mode = program, mode
        #: By unit. Single calls all run in the first.
        self._children: dict[int, Child] = {}

    def run(
        self,
        calls: Mapping[int, Arguments],
        *,
        trace: bool = False,
        progress: Progress | None = None,
    ) -> dict[int, Ending]:
        launches = {unit: call for unit, call in calls.items() if call.get("records")}
        calls = {unit: call for unit, call in calls.items() if unit not in launches}
        report = reporter(self.spec, calls, _STAGES[self._mode], progress)
        endings: dict[int, Ending] = {}

        def on_words(words: int) -> None:
            report(words + sum(ending.counters.get("compute", 0) for ending in endings.values()))

        report(0)
        for unit, arguments in calls.items():
            endings[unit] = self._call(arguments, trace, on_words)
        report(None)
        return endings | self._run_programs(launches)

    def close(self) -> None:
        self._stop()
        self.memory.close()

    def _call(self, arguments: Arguments, trace: bool, on_words: Callable[[int], None]) -> Ending:
        allocations = self.memory.reached_by(arguments, self.spec.interface.pointers)
        call = live_image(self.memory.path, arguments, allocations)
        places = {name: allocation.offset for name, allocation in allocations.items()}
        request = wire.request(self.spec, call, places, self._mode == "bounded", trace)
        child = self._child(0)
        try:
            child.send(request)
            return wire.read_reply(self.spec, call, trace, child.receive, on_words)
        except EOFError:
            return self._crashed(0)
        except BaseException:
            # The process is in the middle of the call, so it cannot take another.
            self._stop()
            raise

    def _run_programs(self, launches: Mapping[int, Arguments]) -> dict[int, Ending]:
        def turns(unit: int) -> programs.Turns:
            child, bounded = self._child(unit), self._mode == "bounded"
            try:
                return (
                    yield from programs.launch(
                        self.spec, self.memory, child, launches[unit], bounded
                    )
                )
            except EOFError:
                return self._crashed(unit)

        try:
            endings = programs.take_turns({unit: turns(unit) for unit in launches})
        except BaseException:
            self._stop()
            raise
        if any(ending.failure for ending in endings.values()):
            self._stop()  # a unit may still be waiting
        return endings

    def _child(self, unit: int) -> Child:
        if unit not in self._children:
            self._children[unit] = Child([self._program, self.memory.path])
        return self._children[unit]

    def _crashed(self, unit: int) -> Ending:
        """A crash fails this call alone. The next one starts a new process."""
        child = self._children.pop(unit)
        finished = child.wait()
        child.close()
        if finished.returncode == -signal.SIGKILL:
            raise ToolError(
                "the C++ simulation was killed, most likely for lack of memory; "
                "try a smaller problem"
            ) from None
        if finished.returncode == _SYSTEM_ERROR:
            raise finished.error() from None
        lines = finished.output.splitlines()[:_QUOTED_LINES]
        return Ending("\n".join([f"the C++ simulation {finished.ending}", *lines]))

    def _stop(self) -> None:
        while self._children:
            self._children.popitem()[1].close()
