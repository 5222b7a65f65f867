"""The cycles of a program, from those of its calls."""

from collections.abc import Iterable

from gemmgen.design.spec import Spec
from gemmgen.timing import stages
from gemmgen.timing.memory import LATENCY
from gemmgen_runtime.records import table_of


def program_cycles(spec: Spec, calls: Iterable[tuple[int, bool]]) -> int:
    """From the start to the end of the last record, in the output that is built.

    Each call comes with its own cycles, and whether the units wait for each other before it.
    """
    fetch = stages.QUEUE_REQUEST + LATENCY + table_of(spec).record_words
    if spec.main_output == "hls":  # it fetches nothing ahead, and reads one mark at a time
        return sum(fetch + cycles + waits * spec.units * LATENCY for cycles, waits in calls)
    # The last unit's mark takes one latency to land. The others see it about half a pause later.
    wait = stages.QUEUE_REQUEST + LATENCY + spec.units + stages.QUEUE_PAUSE // 2
    now, record_arrives = 0, fetch
    for cycles, waits in calls:
        start = max(now, record_arrives) + stages.QUEUE_START + wait * waits
        now, record_arrives = (
            start + cycles + stages.QUEUE_NEXT,
            start + fetch - stages.QUEUE_REQUEST,
        )
    return now
