"""A session whose kernel is the numpy reference."""

from collections.abc import Mapping

from gemmgen.base.progress import Progress
from gemmgen.design.spec import Spec
from gemmgen.sim.session import Arguments, Ending
from gemmgen_runtime.emulator import ArrayMemory, Deadlock, StrayAccess, run_launches


class NumpySession:
    """It treats subnormals as the spec's main output does."""

    def __init__(self, spec: Spec) -> None:
        self.memory = ArrayMemory()
        self._spec, self._flushes = spec, spec.main_output == "hls"

    def run(
        self, calls: Mapping[int, Arguments], *, progress: Progress | None = None
    ) -> dict[int, Ending]:
        try:
            statuses = run_launches(self._spec, self.memory, calls, self._flushes)
        except (StrayAccess, Deadlock) as error:
            return dict.fromkeys(calls, Ending(str(error)))
        return {
            unit: Ending(status=status, flushes=self._flushes) for unit, status in statuses.items()
        }

    def close(self) -> None:
        pass
