"""The two ways in which a model may not run as asked."""

from __future__ import annotations

from typing import Any


class ModelError(ValueError):
    """The model or its inputs are at fault. The message is written for the user."""


class Unsupported(ValueError):
    """The design cannot do a product, which then runs on the CPU.

    `fix` holds the spec keys that would move it to the kernel, if there are any.
    """

    def __init__(self, reason: str, **fix: Any) -> None:
        flags = (
            f"--{key.replace('_', '-')} {','.join(value) if isinstance(value, list) else value}"
            for key, value in fix.items()
        )
        super().__init__(f"{reason}; {' '.join(flags)} would move it" if fix else reason)
        self.fix = fix
