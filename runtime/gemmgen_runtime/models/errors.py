"""The ways in which a model may not run as asked."""

from __future__ import annotations

from typing import Any


class ModelError(ValueError):
    """The model or its inputs are at fault. The message is written for the user."""


class DriverError(ValueError):
    """The driver refused a call. This ends the run, and never moves a layer to the CPU."""


class Misplanned(Exception):
    """A tensor's shape depends on the data, though a network's plan took it to be fixed."""


class Unsupported(ValueError):
    """The design cannot do a product, which then runs on the CPU.

    `fix` holds the spec keys that would move it to the kernel, if there are any.
    """

    def __init__(self, reason: str, **fix: Any) -> None:
        super().__init__(reason)
        self.fix = fix
