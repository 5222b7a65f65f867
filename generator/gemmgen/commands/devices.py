"""`devices`: the known boards."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gemmgen.base.tables import Table
from gemmgen.design.devices import Device, known_devices

_LEGEND = "? marks an unconfirmed figure; under dies, their sizes. Clocks are assumptions."


@dataclass(frozen=True)
class DeviceList:
    """What `devices` returns: a sequence of `Device` that prints as a table."""

    devices: tuple[Device, ...]

    def __iter__(self) -> Iterator[Device]:
        return iter(self.devices)

    def __len__(self) -> int:
        return len(self.devices)

    def __getitem__(self, index: int) -> Device:
        return self.devices[index]

    def to_dict(self) -> dict[str, Any]:
        return {"ok": True, "devices": [device.to_dict() for device in self]}

    def _table(self) -> Table:
        def cell(device: Device, key: str) -> str:
            doubts = ("dies", "die") if key == "dies" else (key,)
            doubt = "?" if any(name in device.unconfirmed for name in doubts) else ""
            return f"{getattr(device, key):,}{doubt}"

        header = ("device", "part", "LUT", "DSP", "BRAM", "URAM", "dies", "memory, GB/s")
        rows = [
            (
                device.name,
                device.part,
                *(cell(device, key) for key in ("lut", "dsp", "bram", "uram", "dies")),
                f"{device.bank_count} {device.bank_kind} x {cell(device, 'bank_gbps')}",
                cell(device, "port_bytes"),
                f"{device.clock_mhz:g}",
            )
            for device in self
        ]
        return Table((*header, "port bytes", "MHz"), rows, left=2)

    def __repr__(self) -> str:
        return f"{self._table()}\n\n{_LEGEND}"

    def _repr_markdown_(self) -> str:
        return self._table().markdown()


def devices() -> DeviceList:
    """The known boards."""
    return DeviceList(tuple(known_devices().values()))
