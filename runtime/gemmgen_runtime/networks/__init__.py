"""Keeps a statically quantised network on the device, from its first layer to its last.

`plan_network` needs only a graph and its inputs' shapes. It follows the graph (`tracing`), joins
steps to the layers before them (`fusing`), and cuts the layers where the host must work.
`running` then gives a plan its weights and its buffers.
"""

from .parts import DeviceLayer, Network, Stage
from .planning import plan_network

__all__ = ["DeviceLayer", "Network", "Stage", "plan_network"]
