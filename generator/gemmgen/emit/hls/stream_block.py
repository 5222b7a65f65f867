"""The Vitis HLS output of a stream block. It shares the PEs and the arithmetic with the kernel."""

import re
from typing import Any

from gemmgen.base.jinja import render
from gemmgen.design import hls_stream_block
from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import BuiltIn, StreamBlock
from gemmgen.emit import hls
from gemmgen.emit.hls import arithmetic
from gemmgen_runtime.formats import Format
from gemmgen_runtime.intmath import ceil_div, next_pow2

_SHARED = ("config", "vectors", "links", "streams", "counters", "pe")
_PROCESS_HEADERS = ["intake", "outlet", "pe", "sequencer"]
_OWN = (
    *("kernel/top.cpp", "test/testbench.cpp"),
    *(f"kernel/{name}.h" for name in ("top", "block", "packet", "intake", "outlet")),
    *(f"kernel/{name}.h" for name in ("sequencer", "weights")),
)
_STAND_INS = ("ap_int", "ap_axi_sdata", "hls_stream", "clock", "runtime", "fiber", "scheduler")


def files(spec: Spec, built_in: BuiltIn | None = None) -> dict[str, str]:
    """The text of each file, by its path below hls/, but for the test's vectors."""
    block = StreamBlock(spec)
    context = hls.context(spec) | {
        "block": block,
        "held": built_in and _roms(block, built_in),
        "ports": ["s_axis_a", *([] if built_in else ["s_axis_b"]), "m_axis_c"],
        "process_headers": _PROCESS_HEADERS,
        "queues": hls_stream_block.queues(spec, loads=not built_in),
        "storage": hls_stream_block.storage(spec),
        "bits_type": lambda fmt: f"uint{max(next_pow2(fmt.bits), 8)}_t",
    }
    shared = ["Makefile", *(f"kernel/{name}.h" for name in _SHARED)]
    shared += ["kernel/finish.h"] if spec.epilogue else []
    shared += hls.VITIS_SCRIPTS if context["for_vitis"] else ()
    templates = {path: path for path in shared} | arithmetic.templates(spec)
    templates |= {path: f"stream/{path.partition('/')[2]}" for path in _OWN}
    texts = {path: render(f"hls/{name}.j2", **context) for path, name in templates.items()}
    processes = dict.fromkeys(re.findall(r"^ +(\w+)\(", texts["kernel/block.h"], re.MULTILINE))
    texts["sim/concurrent.cpp"] = render(
        "hls/stream/concurrent.cpp.j2", processes=processes, **context
    )
    return dict(sorted((texts | hls.stand_ins(_STAND_INS)).items()))


def _roms(block: StreamBlock, built_in: BuiltIn) -> dict[str, Any]:
    width = block.spec.store_elements

    def spelt(values: list[int], fmt: Format) -> list[str]:
        return [f"0x{value:0{ceil_div(fmt.bits, 4)}X}" for value in values]

    def slices(name: str) -> list[list[str]]:
        values = spelt(built_in.arrays[name], block.arrays[name])
        return [values[first : first + width] for first in range(0, block.m, width)]

    return {
        "weight_rows": [spelt(word, block.spec.b) for word in built_in.weights],
        "array_rows": {name: slices(name) for name in block.arrays},
        "scalars": built_in.scalars,
    }
