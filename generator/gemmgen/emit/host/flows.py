"""The ways by which a design reaches its board, which decide the files of its project."""

from typing import NamedTuple

from gemmgen.design.spec import Spec


class Flows(NamedTuple):
    #: Linked by v++ into a Vitis platform, and run through XRT.
    xrt: bool
    #: Joined to a Zynq's processor, and run through PYNQ or UIO.
    zynq: bool
    #: Packaged as a Vivado IP, for a block design of the user's own.
    ip: bool

    @property
    def amd(self) -> bool:
        return any(self)


def flows(spec: Spec) -> Flows:
    """Without a device, every way is still open."""
    board = spec.board
    if board is None:
        return Flows(xrt=True, zynq=True, ip=True)
    if board.family == "ecp5":
        return Flows(xrt=False, zynq=False, ip=False)
    if board.platform or board.processor:
        return Flows(xrt=bool(board.platform), zynq=bool(board.processor), ip=False)
    # An UltraScale+ chip may be on a card whose platform the device file does not name.
    return Flows(xrt=board.family == "xcup", zynq=False, ip=True)
