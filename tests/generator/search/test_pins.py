"""The free search is as good as one with any single key pinned."""

from random import Random

import pytest

from gemmgen import explore
from gemmgen.design.card_costs import QUEUED_LAUNCH_SECONDS

DEVICES = ("u55c", "u250", "u50", "kv260", "zcu102", "pynq-z2", "ecp5-85f")
DTYPES = ("int8", "int8", "int16", "bfloat16", "float32")
#: Which of N, K and M are short. Where all are, the work is a batch.
SHAPES = ("M", "N", "K", "NKM", "")


def seconds(design):
    """On a card, with the launches of all units but the first."""
    further = design.card.launches - 1 if design.card else 0
    return design.predicted.seconds + further * QUEUED_LAUNCH_SECONDS


def assert_no_pin_wins(work, pins_beside):
    free = explore(**work, top=1).best
    for pin in pins_beside(free.spec):
        for pinned in explore(**work, **pin, top=1).designs:
            assert seconds(free) <= 1.05 * seconds(pinned), pin


@pytest.mark.parametrize(
    ("device", "size", "batch", "pin"),
    [
        # A row of B fills a quarter of a bus word, unless B is packed.
        ("u55c", (64, 8192, 16), 1, {"b_ports": 2}),
        # Every row is far shorter than a burst, and a unit is bound by its handshakes.
        ("u50", (3, 16, 3), 100, {"bus_bytes": 16}),
        ("u50", (3, 16, 3), 100, {"units": 10}),
        # Here a further unit saves more than its launch costs.
        ("u50", (3, 16, 3), 20_000, {"units": 10}),
    ],
)
def test_narrow_work_gets_the_ports_bus_and_units_that_suit_it(device, size, batch, pin):
    work = {"device": device, "dtype": "int8", "size": size, "batch": batch}
    assert_no_pin_wins(work, lambda _: [pin])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_no_pin_beside_the_winner_beats_it(seed):
    rng, short = Random(seed), SHAPES[seed % len(SHAPES)]
    sides = {True: (1, 2, 3, 8, 10, 16, 24), False: (64, 100, 256, 500, 1024)}
    work = {
        "device": rng.choice(DEVICES),
        "dtype": rng.choice(DTYPES),
        "size": [rng.choice(sides[axis in short]) for axis in "NKM"],
        "layout": rng.choice(["NN", "NN", "NT", "TN"]),
        "batch": rng.choice([12, 100]) if short == "NKM" else 1,
    }

    def pins_beside(spec):
        most = {"b_ports": 16, "lanes": 32, "k_width": 16, "bus_bytes": spec.board.port_bytes}
        pins = [{"units": spec.units + step} for step in (-1, 1) if 0 < spec.units + step <= 16]
        for key in (*most, "pes", "tile_n", "tile_m", "a_burst"):
            least, own = 4 if key == "bus_bytes" else 1, getattr(spec, key)
            pins += [{key: n} for n in (own // 2, own * 2) if least <= n <= most.get(key, n)]
        return rng.sample(pins, 4)

    assert_no_pin_wins(work, pins_beside)


def test_the_length_of_the_list_does_not_change_the_winner():
    work = {"device": "zcu102", "dtype": "int8", "size": (64, 100, 256)}
    short, long = (explore(**work, top=top) for top in (1, 40))
    assert short.best.spec == long.best.spec and len(long.designs) == 40
