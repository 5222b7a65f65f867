"""What a child process costs."""

import os
import subprocess
from collections.abc import Sequence
from typing import NamedTuple


class Cost(NamedTuple):
    #: CPU time, which other work on the machine hardly changes.
    seconds: float
    #: Peak resident memory.
    megabytes: int
    output: str


def measure_process(command: Sequence[str]) -> Cost:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read() if child.stdout else ""
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return Cost(usage.ru_utime + usage.ru_stime, round(usage.ru_maxrss * 1024 / 1e6), output)
