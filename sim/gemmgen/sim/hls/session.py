"""A session on the C++: one build, one process, and device memory that lasts between calls."""

import signal
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, get_args

from gemmgen.base.child import Child
from gemmgen.base.errors import InputError, ToolError
from gemmgen.base.progress import Progress
from gemmgen.design.spec import Spec
from gemmgen.sim.cases import footprint, streams
from gemmgen.sim.cases.call import Call, Outcome
from gemmgen.sim.hls import wire
from gemmgen.sim.hls.compile import Patch, build
from gemmgen.sim.session import Arguments, DeviceMemory, Ending

Mode = Literal["fast", "bounded"]

#: The harness's own status when it runs out of memory or cannot use its pipes.
_SYSTEM_ERROR = 3
_QUOTED_LINES = 20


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
    return HlsSession(spec, program, bounded=mode == "bounded")


class HlsSession:
    """A `Session`. The C++ has no clock, so its counters are the words, `compute`, and the bubbles,
    `hazard`, that went down the B chain."""

    def __init__(self, spec: Spec, program: Path, bounded: bool) -> None:
        self.memory = DeviceMemory(spec.bus_bytes)
        self._spec, self._program, self._bounded = spec, program, bounded
        self._child: Child | None = None

    def run(self, calls: Mapping[int, Arguments]) -> dict[int, Ending]:
        """Every unit is the same kernel, so their calls run one after another."""
        endings = {}
        for unit, arguments in calls.items():
            call = self.memory.call(arguments, self._spec.interface.pointers)
            reply = self._exchange(call, {name: b.address for name, b in call.buffers.items()})
            endings[unit] = Ending(reply.failure, 0, reply.counters)
        return endings

    def run_call(
        self, call: Call, *, trace: bool = False, on_words: Callable[[int], None] | None = None
    ) -> Outcome:
        """Runs a call that brings its own buffers, and leaves them as they are.

        `on_words` is told now and then how many words have gone down the B chain.
        """
        places = {name: self.memory.allocate(b.data.size) for name, b in call.buffers.items()}
        try:
            for name, buffer in call.buffers.items():
                self.memory.write(places[name], buffer.data)
            reply = self._exchange(call, places, trace, on_words)
            c = self.memory.read(places["c"], call.buffers["c"].data.size)
        finally:
            for address in places.values():
                self.memory.free(address)
        problem = footprint.problem_of(call)
        traces = {
            name: streams.zero_outside(self._spec, problem, name, values)
            for name, values in reply.traces.items()
            if trace
        }
        return Outcome(c, reply.failure, 0, reply.counters, traces)

    def close(self) -> None:
        self._stop()
        self.memory.close()

    def _exchange(
        self,
        call: Call,
        places: Mapping[str, int],
        trace: bool = False,
        on_words: Callable[[int], None] | None = None,
    ) -> wire.Reply:
        """`places` says where in the session's memory each of the call's buffers is."""
        request = wire.request(self._spec, call, places, self._bounded, trace)
        child = self._child = self._child or Child([self._program, self.memory.path])
        try:
            child.send(request)
            return wire.read_reply(child.receive, on_words)
        except EOFError:
            # A crash fails this call alone. The next one starts a new process.
            finished = child.wait()
            self._stop()
            if finished.returncode == -signal.SIGKILL:
                raise ToolError(
                    "the C++ simulation was killed, most likely for lack of memory; "
                    "try a smaller problem"
                ) from None
            if finished.returncode == _SYSTEM_ERROR:
                raise finished.error() from None
            lines = finished.output.splitlines()[:_QUOTED_LINES]
            return wire.Reply("\n".join([f"the C++ simulation {finished.ending}", *lines]), {}, {})
        except BaseException:
            # The process is in the middle of the call, so it cannot take another.
            self._stop()
            raise

    def _stop(self) -> None:
        if self._child:
            self._child.close()
        self._child = None
