"""Simulation of the HLS C++, compiled against the stand-ins for AMD's headers."""

from gemmgen.sim.hls.compile import Patch, build
from gemmgen.sim.hls.session import HlsSession, open_session

__all__ = ["HlsSession", "Patch", "build", "open_session"]
