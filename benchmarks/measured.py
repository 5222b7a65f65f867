"""CPU time and peak memory. Other work on the machine changes CPU time less than wall time."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from results import Row, require

#: Linux counts a parent's peak memory as its child's too, so this small process goes between.
LAUNCHER = """
import json, resource, subprocess, sys
child = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([child.returncode, used.ru_utime + used.ru_stime, used.ru_maxrss, child.stdout]))
"""
#: An installed gemmgen is compiled to bytecode, so a checkout gets its bytecode cache too.
ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}


class Cost(NamedTuple):
    #: CPU time, with that of its children.
    seconds: float
    #: The peak resident memory of its largest process.
    megabytes: int
    output: str

    def row(self, what: str) -> Row:
        return {"what": what, "seconds": self.seconds, "MB": self.megabytes}


def process_cost(*command: object, repeats: int = 1) -> Cost:
    """The quickest of the runs. Any status but 0 is a wrong result."""
    words, costs = list(map(str, command)), []
    for _ in range(repeats):
        report = subprocess.check_output([sys.executable, "-c", LAUNCHER, *words], env=ENVIRONMENT)
        status, seconds, kibibytes, output = json.loads(report)
        require(status == 0, f"status {status} from {' '.join(words)}\n{output}")
        costs.append(Cost(seconds, round(kibibytes * 1024 / 1e6), output))
    return min(costs)


def command_cost(*arguments: object, repeats: int = 1) -> Cost:
    """A gemmgen command, from starting Python to its exit."""
    return process_cost(sys.executable, "-m", "gemmgen", *arguments, "--quiet", repeats=repeats)


def cpu_seconds(action: Callable[[], object], repeats: int = 1) -> float:
    """The quickest of the calls, with the child processes that it waits for."""

    def now() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    times = []
    for _ in range(repeats):
        start = now()
        action()
        times.append(now() - start)
    return min(times)
