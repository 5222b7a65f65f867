"""An xclbin with no bitstream, for XRT's noop mode. Its units and banks are those of link.cfg."""

import re
import struct

_METADATA, _MEMORIES, _CONNECTIONS, _UNITS = 2, 6, 7, 8
_HEADER_BYTES, _SECTION_BYTES = 456, 40


def xclbin(spec, link_cfg):
    links = re.findall(r"^sp=(\w+)\.(\w+):(\S+)$", link_cfg, re.MULTILINE)
    units = list(dict.fromkeys(unit for unit, _, _ in links))
    banks = list(dict.fromkeys(bank for _, _, bank in links))
    arguments = list(spec.interface.arguments)
    memories = [
        struct.pack("<BB6xQQ16s", 1, 1, 1 << 18, index << 28, bank.encode())
        for index, bank in enumerate(banks)
    ]
    kernels = [
        struct.pack("<IIQ64s", 1, 0, _base(index), f"{spec.name}:{unit}".encode())
        for index, unit in enumerate(units)
    ]
    connections = [
        struct.pack("<iii", arguments.index(name), units.index(unit), banks.index(bank))
        for unit, master, bank in links
        for name, pointer in spec.interface.pointers.items()
        if master == f"m_axi_{pointer.port.bundle}"
    ]
    return _container(
        {
            _METADATA: _metadata(spec, units).encode(),
            _MEMORIES: struct.pack("<i4x", len(memories)) + b"".join(memories),
            _UNITS: struct.pack("<i4x", len(kernels)) + b"".join(kernels),
            _CONNECTIONS: struct.pack("<i", len(connections)) + b"".join(connections),
        }
    )


def _base(unit):
    return (unit + 1) << 16


def _metadata(spec, units):
    """XRT checks the kind and the size of every argument that is set against this."""
    ports = ['<port name="control" mode="slave" range="0x1000" dataWidth="32"/>']
    ports += [
        f'<port name="{port.bundle}" mode="master" dataWidth="{8 * spec.bus_bytes}"/>'
        for port in spec.interface.ports
    ]
    arguments = [
        f'<arg name="{a.name}" id="{index}" offset="{a.offset:#x}" hostOffset="0x0" '
        f'size="{a.bits // 8:#x}" hostSize="{a.bits // 8:#x}" addressQualifier="{a.is_pointer:d}" '
        + (
            f'port="{a.port.bundle}" type="void*"/>'
            if a.is_pointer
            else 'port="control" type="uint"/>'
        )
        for index, a in enumerate(spec.interface.arguments.values())
    ]
    instances = [
        f'<instance name="{unit}"><addrRemap base="{_base(index):#x}" port="control"/></instance>'
        for index, unit in enumerate(units)
    ]
    return (
        '<project name="noop"><platform><device><core>'
        f'<kernel name="{spec.name}" hwControlProtocol="ap_ctrl_hs">'
        f"{''.join(ports + arguments + instances)}"
        "</kernel></core></device></platform></project>"
    )


def _container(sections):
    offset, table, body = _HEADER_BYTES + _SECTION_BYTES * len(sections), b"", b""
    for kind, data in sections.items():
        table += struct.pack("<I16s4xQQ", kind, b"", offset + len(body), len(data))
        body += data + bytes(-len(data) % 8)
    start = struct.pack("<8si28x256xQ", b"xclbin2", -1, 1)
    version, uuid = (0, 2, 13), bytes(range(1, 17))
    header = struct.pack(
        "<Q16xHBB4x16x64s16s16xI4x", offset + len(body), *version, b"noop", uuid, len(sections)
    )
    return start + header + table + body
