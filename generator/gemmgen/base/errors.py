"""The failures that users see, each with its exit status."""

from typing import Any


class GemmgenError(Exception):
    """A failure whose message is written for the user."""

    exit_status = 1

    def to_dict(self) -> dict[str, Any]:
        return {"ok": False, "error": str(self)}


class DesignError(GemmgenError):
    """A rule refused the design. `result` is what `check` returned."""

    exit_status = 1

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result

    def to_dict(self) -> dict[str, Any]:
        details = self.result.to_dict() if self.result is not None else {}
        return {**details, **super().to_dict()}


class InputError(GemmgenError, ValueError):
    """Malformed input or usage."""

    exit_status = 2


class ToolError(GemmgenError, RuntimeError):
    """An outside tool is missing or failed."""

    exit_status = 3
