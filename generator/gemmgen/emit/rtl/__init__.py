"""The RTL output: the modules of hw/ as they are, under a top that is rendered for the spec."""

from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import BuiltIn
from gemmgen.emit.rtl import modules
from gemmgen.emit.rtl.stream_top import render_stream_top
from gemmgen.emit.rtl.top import render_top


def files(spec: Spec, built_in: BuiltIn | None = None) -> dict[str, str]:
    """The text of each file under rtl/. `files.f` lists the others in compile order."""
    top = render_stream_top(spec, built_in) if spec.is_stream_block else render_top(spec)
    sources = {**modules.needed_by(top, spec), f"{spec.name}.sv": top}
    return {**sources, "files.f": "".join(f"{name}\n" for name in sources)}
