"""The description of one built design, which a generated project holds as design.json."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gemmgen_runtime.machine import Machine

#: Of design.json. The file is always written together with the runtime that reads it.
_FORMAT = 1


class Design(Machine):
    """A kernel as it was built, under the names of the spec's keys, and the memory around it."""

    KEYS = tuple(Machine.__annotations__)

    def __init__(
        self,
        keys: Mapping[str, Any],
        banks: Sequence[Mapping[str, range]],
        *,
        bank_kind: str,
        bank_bytes: int | None,
        refuses_wrapping: bool,
    ) -> None:
        for key in self.KEYS:
            setattr(self, key, tuple(keys[key]) if isinstance(keys[key], list) else keys[key])
        #: For each unit, the memory banks that each pointer argument reaches.
        self.banks = banks
        self.bank_kind = bank_kind
        #: The room in a bank, where the device gives it.
        self.bank_bytes = bank_bytes
        #: Whether a call is refused if its integer sums might wrap.
        self.refuses_wrapping = refuses_wrapping

    @property
    def multipliers(self) -> int:
        """Of all the units together."""
        return self.all_multipliers

    @property
    def resident_axis(self) -> str | None:
        """How the units share images that stay on the device. None leaves every cut open.

        Neighbouring rows and all channels feed a pixel, so separate banks need whole images.
        """
        are_apart = any(own[name] != self.banks[0][name] for own in self.banks for name in "ac")
        return "items" if are_apart else None

    def to_json(self) -> str:
        banks = [{name: [span.start, span.stop] for name, span in u.items()} for u in self.banks]
        fields = {
            "format": _FORMAT,
            **{key: getattr(self, key) for key in self.KEYS},
            "banks": banks,
            "bank_kind": self.bank_kind,
            "bank_bytes": self.bank_bytes,
            "refuses_wrapping": self.refuses_wrapping,
        }
        lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items()]
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Design:
        fields = json.loads(Path(path).read_bytes())
        if fields.get("format") != _FORMAT:
            raise ValueError(
                f"{path} has format {fields.get('format')}, but the gemmgen_runtime in "
                f"{Path(__file__).parent.parent} reads format {_FORMAT}; generate the project again"
            )
        return cls(
            fields,
            [{name: range(*span) for name, span in unit.items()} for unit in fields["banks"]],
            bank_kind=fields["bank_kind"],
            bank_bytes=fields["bank_bytes"],
            refuses_wrapping=fields["refuses_wrapping"],
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Design) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.to_json())

    def __repr__(self) -> str:
        return f"Design({', '.join(f'{key}={getattr(self, key)!r}' for key in self.KEYS)})"
