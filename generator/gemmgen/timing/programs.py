"""The cycles of a program, from those of its calls."""

from collections.abc import Iterable

from gemmgen.design.spec import Spec
from gemmgen.timing import stages
from gemmgen.timing.memory import LATENCY


def program_cycles(spec: Spec, calls: Iterable[tuple[int, bool]]) -> int:
    """From the start to the end of the last record, in the output that is built.

    Each call comes with its own cycles, and whether the units wait for each other before it.
    """
    if spec.main_output == "hls":
        return sum(queue_cycles(spec, waits) + cycles for cycles, waits in calls)
    fetch = fetch_cycles(spec)
    now, record_arrives = 0, fetch
    for cycles, waits in calls:
        start = max(now, record_arrives) + queue_cycles(spec, waits) - stages.QUEUE_NEXT
        now, record_arrives = (
            start + cycles + stages.QUEUE_NEXT,
            start + fetch - stages.QUEUE_REQUEST,
        )
    return now


def fetch_cycles(spec: Spec) -> int:
    """To read a record."""
    from gemmgen_runtime.records import table_of  # few designs run programs

    return stages.QUEUE_REQUEST + LATENCY + table_of(spec).record_words


def queue_cycles(spec: Spec, waits: bool = False) -> int:
    """Between two calls of a program, where the units may wait for each other. 0 without one."""
    if not spec.programs:
        return 0
    if spec.main_output == "hls":  # it fetches nothing ahead, and reads one mark at a time
        return fetch_cycles(spec) + waits * spec.units * LATENCY
    # The last unit's mark takes one latency to land. The others see it about half a pause later.
    wait = stages.QUEUE_REQUEST + LATENCY + spec.units + stages.QUEUE_PAUSE // 2
    return stages.QUEUE_NEXT + stages.QUEUE_START + waits * wait
