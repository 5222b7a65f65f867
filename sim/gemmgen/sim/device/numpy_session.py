"""A session whose kernel is the numpy reference."""

from collections.abc import Mapping

from gemmgen.base.progress import Progress
from gemmgen.design.spec import Spec
from gemmgen.sim.session import Arguments, Ending
from gemmgen_runtime.emulator import ArrayMemory, EmulatedCall, StrayAccess


class NumpySession:
    def __init__(self, spec: Spec) -> None:
        self.memory = ArrayMemory()
        self._spec = spec

    def run(
        self, calls: Mapping[int, Arguments], *, progress: Progress | None = None
    ) -> dict[int, Ending]:
        endings = {}
        for unit, arguments in calls.items():
            try:
                status = EmulatedCall(self._spec, self.memory, arguments).run()
                endings[unit] = Ending(status=status)
            except StrayAccess as error:
                endings[unit] = Ending(str(error))
        return endings

    def close(self) -> None:
        pass
