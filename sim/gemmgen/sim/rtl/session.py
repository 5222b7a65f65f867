"""What passes between `gemmgen.sim.rtl` and the cocotb tests in the simulator that it starts."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gemmgen.design.spec import Spec
from gemmgen.sim.rtl.memory import MemoryModel

#: Files in the simulator's working folder, which is private to the run.
SESSION_FILE = "session.pickle"
OUTCOMES_FILE = "outcomes.pickle"
#: Starts a line of output that gives the cycles computed so far.
PROGRESS_PREFIX = "gemmgen computed "


@dataclass(frozen=True)
class Session:
    spec: Spec
    model: MemoryModel
    #: The memory's shared library.
    library: Path
    payload: Any = None


def load() -> Session:
    """Inside the simulator: what it was started for."""
    with open(SESSION_FILE, "rb") as file:
        session: Session = pickle.load(file)
    return session
