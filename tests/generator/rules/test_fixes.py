"""Whatever is wrong with a design, `check` answers, and every fix leaves no error."""

import json
import random

import pytest

import gemmgen
from gemmgen.design.keys import B_PORTS, BUS_BYTES, LAYOUTS
from gemmgen.design.spec import AXES
from gemmgen.rules.finding import Subject
from gemmgen.rules.repair import first_error
from gemmgen.rules.result import as_flags
from gemmgen.rules.table import REFUSING
from gemmgen_runtime.formats import ALL_FORMATS
from gemmgen_runtime.interface import STEPS
from gemmgen_runtime.operators import OPERATORS

BOARDS = [device.name for device in gemmgen.devices()]


def draw_keys(rng):
    """Well-formed keys that take no notice of the rules."""

    def size(most):
        power = 1 << rng.randrange(most.bit_length())
        return rng.choice([power, power, power, rng.randint(1, power), min(3 * power, most)])

    large = rng.random() < 0.15
    keys = {"dtype": rng.choice(list(ALL_FORMATS))}
    for axis, most in zip(AXES, [4096, 1024] if large else [128, 32], strict=True):
        units, inner = size(most), size(1024 if large else 32)
        tile = min(units * inner if rng.random() < 0.8 else size(1024), 65536)
        keys.update(rng.sample(list(zip(axis, (units, tile, inner), strict=True)), 2))
    optional = {
        "b_dtype": rng.choice(list(ALL_FORMATS)),
        "acc_dtype": rng.choice(list(ALL_FORMATS)),
        "out_dtype": rng.choice(list(ALL_FORMATS)),
        "a_width": size(256 if large else 16),
        "a_burst": size(256 if large else 16),
        "k_width": size(256 if large else 8),
        "drain_rows": size(16),
        "drain_width": size(4096 if large else 64),
        "bus_bytes": rng.choice(BUS_BYTES),
        "layouts": rng.sample(LAYOUTS, rng.randint(1, 4)),
        "map_op": rng.choice([name for name, op in OPERATORS.items() if op.maps]),
        "reduce_op": rng.choice(list(OPERATORS)),
        "epilogue": rng.sample(list(STEPS), rng.randint(1, 3)),
        "banks": [rng.choice([0, 1, 2, 3, "2:5"]) for _ in range(3)],
        "units": size(16),
        "b_ports": rng.choice(B_PORTS),
        "allow_stall": True,
        "allow_overfit": True,
    }
    keys.update({key: value for key, value in optional.items() if rng.random() < 0.22})
    if rng.random() < 0.4:
        keys["device"] = rng.choice(BOARDS)
    return keys


def draw_work(rng):
    if rng.random() < 0.3:
        return {}
    size = [rng.choice([0, 1, 33, 64, 513, 4096, 65536, rng.randint(1, 2000)]) for _ in range(3)]
    layout = rng.choice([None, None, *LAYOUTS])
    return {"size": size, "layout": layout, "memory": rng.choice(["ideal", "ddr", "hostile"])}


def check_seed(seed):
    rng = random.Random(seed)
    keys, work = draw_keys(rng), draw_work(rng)
    try:
        spec = gemmgen.Spec(**keys)
    except gemmgen.InputError:
        return 0
    result = gemmgen.check(spec, **work)
    assert "nan" not in str(result).split()
    problems = (gemmgen.Problem(1, 1, 1, work["layout"]),) if work.get("layout") else ()
    rules = json.loads(json.dumps(result.to_dict(), allow_nan=False))["rules"]
    for rule in rules:
        assert rule["fixes"] or rule["severity"] != "error", (seed, rule)
        for fix in rule["fixes"]:
            # As an override, and as more flags on a command line that has the other keys.
            fixed = spec.replace(**fix)
            assert fixed == gemmgen.load(None, **{**keys, **fix}), (seed, fix)
            assert first_error(Subject(fixed, problems), REFUSING) is None, (seed, as_flags(fix))
    return len(result.errors)


def test_every_fix_of_a_random_design_leaves_no_error():
    errors = [check_seed(seed) for seed in range(70)]
    assert errors.count(0) > 2
    assert sum(count >= 3 for count in errors) > 5


@pytest.mark.slow
def test_many_more_random_designs():
    assert sum(check_seed(seed) for seed in range(70, 500)) > 300
