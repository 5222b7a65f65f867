"""Starts a built simulator under cocotb, and talks to the server inside it."""

import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any, NamedTuple

from cocotb_tools import config as cocotb_config

from gemmgen.base import process, toolchain
from gemmgen.base.child import Child
from gemmgen.base.errors import ToolError
from gemmgen.design.spec import Spec
from gemmgen.sim.foreign import ForeignKernel
from gemmgen.sim.rtl.bench_build import BENCH_TOP
from gemmgen.sim.rtl.memory import MemoryModel
from gemmgen.sim.session import SETUP_FILE

RESULTS_FILE = "results.xml"

#: The server reads pickled requests from its standard input. It writes each reply to this file
#: descriptor, as its pickle after a length field of `LENGTH_BYTES`.
REPLY_DESCRIPTOR, LENGTH_BYTES = 3, 8


class Computed(NamedTuple):
    """Sent ahead of a slow reply: the cycles that the arrays have computed for this request."""

    cycles: int


@dataclass(frozen=True)
class Setup:
    """What the cocotb tests find in `gemmgen.sim.session.load()`."""

    spec: Spec
    model: MemoryModel
    #: The memory's shared library.
    library: Path
    payload: Any = None
    units: int = 1
    foreign: ForeignKernel | None = None


def python_path() -> str:
    return os.pathsep.join(os.path.abspath(entry) for entry in sys.path)


def prepare(program: Path, setup: Setup, folder: Path) -> tuple[process.Command, dict[str, str]]:
    """Readies a working folder. Returns the command and its environment, which names no tests."""
    (folder / SETUP_FILE).write_bytes(pickle.dumps(setup))
    if setup.foreign:
        for file in setup.foreign.contents:
            link = folder / file.relative_to(setup.foreign.folder)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)
    model = setup.model
    arguments = [f"+units={setup.units}"]
    if setup.foreign:  # a failed assertion fails its call, and does not end the simulator
        arguments.append(f"+verilator+error+limit+{2**31 - 1}")
    if model.name == "hostile":  # every register and RAM starts at random
        arguments += ["+verilator+rand+reset+2", f"+verilator+seed+{model.seed % (2**31 - 1) + 1}"]
    return [program, *arguments], {
        "GPI_USERS": f"{toolchain.libpython()};{cocotb_config.pygpi_entry_point()}",
        "GPI_LOG_LEVEL": "ERROR",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": python_path(),
        "OPENBLAS_NUM_THREADS": "1",
        "COCOTB_TOPLEVEL": BENCH_TOP,
        "COCOTB_RESULTS_FILE": RESULTS_FILE,
        "COCOTB_RANDOM_SEED": str(model.seed),
        "COCOTB_REWRITE_ASSERTION_FILES": "*_cocotb.py",
        "COCOTB_TEST_FILTER": "",
        "COCOTB_TRUST_INERTIAL_WRITES": "1",
    }


def broken_off(what: str, finished: process.Finished) -> ToolError:
    """The error for a simulator that ended early, which says nothing about the design."""
    signs = ("bad_alloc", "MemoryError", "Cannot allocate memory")
    if any(sign in finished.output for sign in signs):
        return ToolError(f"{what} ran out of memory; try a smaller size or design")
    if finished.returncode == -signal.SIGKILL and not finished.timed_out:
        return ToolError(
            f"{what} was killed, as happens when memory runs out; try a smaller size or design"
        )
    return ToolError(f"{what} broke off: {finished.error()}")


class Simulator:
    """A running simulator, which serves the requests of `server.Units` one at a time.

    Ctrl-C may come at any moment. So a thread, which no signal interrupts, reads the replies, and
    each bears the number of its request, so that one that nobody waited for is passed over.
    """

    def __init__(self, program: Path, setup: Setup, folder: Path) -> None:
        command, env = prepare(program, setup, folder)
        env |= {"COCOTB_TEST_MODULES": "gemmgen.sim.rtl.server", "COCOTB_LOG_LEVEL": "WARNING"}
        # What cocotb and Verilator print goes with the errors, so that it cannot mix with replies.
        redirect = ["/bin/sh", "-c", f'exec "$@" {REPLY_DESCRIPTOR}>&1 >&2', "sh"]
        self._spawn = partial(Child, [*redirect, *command], cwd=folder, env=env)
        self._numbers = count()
        self._child: Child | None = None
        self.start()

    def start(self) -> None:
        """Starts a new process, with every unit in its reset state."""
        self._child = self._spawn()
        self._replies: SimpleQueue[bytes | None] = SimpleQueue()
        Thread(target=_read_replies, args=(self._child, self._replies), daemon=True).start()

    def ask(self, name: str, *arguments: Any, report: Callable[[int], None] | None = None) -> Any:
        """The reply to a request. `report` hears the cycles computed so far."""
        number = next(self._numbers)
        with self._talking() as child:
            child.send(pickle.dumps((number, name, arguments)))
            while data := self._replies.get():
                answers, reply = pickle.loads(data)
                if answers == number and not isinstance(reply, Computed):
                    return reply
                if answers == number and report:
                    report(reply.cycles)
            raise EOFError

    @property
    def has_ended(self) -> bool:
        return self._child is None

    def finish(self) -> None:
        """Lets the simulator end by itself, which completes its waves."""
        with self._talking() as child:
            child.send(pickle.dumps(None))
            if child.wait().returncode != 0:
                raise EOFError
        self.close()

    def close(self) -> None:
        """Ends the simulator, whatever it is doing."""
        if self._child:
            self._child.close()
            self._child = None

    @contextmanager
    def _talking(self) -> Iterator[Child]:
        if self._child is None:
            raise ToolError("the RTL simulation has ended; open a new session")
        try:
            yield self._child
        except EOFError:
            finished = replace(self._child.wait(), program="the simulator")
            self.close()
            raise broken_off("the RTL simulation", finished) from None


def _read_replies(child: Child, replies: SimpleQueue[bytes | None]) -> None:
    """Passes on each message, and then None once the simulator has ended or has been closed."""
    with suppress(EOFError, ValueError):
        while True:
            replies.put(child.receive(int.from_bytes(child.receive(LENGTH_BYTES))))
    replies.put(None)
