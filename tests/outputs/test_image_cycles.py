"""Both outputs take the predicted cycles over work on images."""

from random import Random

import pytest
from parts.cycle_model import TOLERANCE
from parts.image_cycle_model import DESIGN, draw_layer, layer_errors, network, program_cycles
from support.images import BYTES

from gemmgen.timing import predict_work

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("spec", "backend", "memory"),
    [
        (BYTES, "rtl", "ideal"),
        (BYTES, "rtl", "ddr"),
        (BYTES, "hls", "ideal"),
        (DESIGN, "rtl", "device"),
    ],
    ids=["ideal", "ddr", "hls", "device"],
)
def test_random_layers(spec, backend, memory):
    rng = Random(backend + memory)
    layers = [draw_layer(spec, rng, 6_000) for _ in range(12)]
    errors = layer_errors(spec, layers, backend, memory)
    assert len(errors) > 6 and max(errors) <= TOLERANCE[memory]


def test_a_network_on_two_units_that_share_a_bank():
    layers = network(20, 16)
    counted = program_cycles(DESIGN, layers, "rtl", "device")
    assert predict_work(DESIGN, layers, "device").cycles == pytest.approx(counted, rel=0.02)
