"""`check`, `explore` and `report` see a network as `run` does."""

import json

import numpy as np
import onnx
import pytest
from support.images import APART, BYTES, FLOATS, WIDE
from support.networks import Net, RandomNet

import gemmgen
from gemmgen.commands.explore.point import _problem
from gemmgen.commands.explore.task import read_task
from gemmgen.inputs import work_for
from gemmgen.inputs.run_record import read_run
from gemmgen.timing.prediction import problem_dict

pytestmark = pytest.mark.filterwarnings("ignore:.*left out")
PLAIN = BYTES.replace(convolution=False, window_lanes=0, epilogue=["bias", "requantize"])
#: A pinned array keeps the search short.
ARRAY = {"device": "kv260", "pes": 4, "lanes": 4, "k_width": 4, "tile_n": 16, "tile_m": 32}
ARRAY |= {"units": 1, "b_ports": 1, "bus_bytes": 16, "a_width": 1, "a_burst": 2, "drain_rows": 4}
IMAGE = {"height": 28, "width": 28, "filter_height": 3, "filter_width": 3, "channels": 32}
LAYERS = [
    IMAGE | {"name": "full", "filters": 32, "residual": True},
    IMAGE | {"name": "depthwise", "filters": 32, "groups": 32, "count": 30},
    IMAGE | {"name": "pool", "pool": "max", "stride": 1},
]


def saved(folder, proto):
    onnx.save(proto, folder / "net.onnx")
    return folder / "net.onnx"


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    net = Net((1, 3, 24, 24))
    x = net.activation(net.conv("x", 16, 3, strides=[2, 2]), "SiLU")
    x = net.add("Add", net.conv(net.conv(x, 16, 3, group=16), 16, 3), x)
    y = net.dense(net.add("Flatten", net.add("GlobalAveragePool", x)), 5)
    return saved(tmp_path_factory.mktemp("network"), net.quantized(y)), net.input()


def cycles_by_name(spec, path):
    calls = gemmgen.check(spec, workload=path).predicted.calls
    return {name: one.cycles for problem, one in calls for name in problem.merged}


@pytest.mark.parametrize(("spec", "seed"), [(BYTES, 1), (BYTES, 2), (WIDE, 3)])
def test_check_predicts_the_calls_of_run(tmp_path, spec, seed):
    net = RandomNet(seed)
    path = saved(tmp_path, net.quantized(*net.outputs, **net.form))
    ran = gemmgen.run(spec, path, net.input())
    names = [name for problem in work_for(spec, workload=path) for name in problem.merged]
    assert sorted(names) == sorted(layer.name for layer in ran.layers)
    predicted = cycles_by_name(spec, path)
    for layer in ran.layers:
        if names.count(layer.name) == 1:
            assert predicted[layer.name] == pytest.approx(layer.cycles, rel=0.03), layer.name


def test_a_copy_is_timed_without_the_steps_that_it_leaves_off(tmp_path):
    net = Net((1, 64, 4, 4))
    larger = net.add("Resize", net.conv("x", 64), "", np.float32([1, 1, 2, 2]))
    path = saved(tmp_path, net.quantized(net.conv(larger, 8)))
    copy = gemmgen.run(WIDE, path, net.input()).layers[1]
    assert cycles_by_name(WIDE, path)[copy.name] == pytest.approx(copy.cycles, rel=0.01)
    simulated = gemmgen.simulate(WIDE, workload=path, backend="numpy").runs[1]
    assert simulated.predicted_cycles == pytest.approx(copy.cycles, rel=0.01)


def test_a_float_convolution_is_timed_as_one_where_the_design_walks_it(tmp_path):
    net = Net((2, 4, 9, 9))
    path = saved(tmp_path, net.model(net.conv("x", 8, 3, strides=[2, 2])))
    (walked,) = work_for(FLOATS, workload=path)
    assert (walked.n, walked.k, walked.m, walked.batch, walked.windows.y.pad) == (25, 36, 8, 2, 1)
    (layer,) = gemmgen.run(FLOATS, path, net.input()).layers
    assert cycles_by_name(FLOATS, path) == {layer.name: pytest.approx(layer.cycles, rel=0.02)}
    (unfolded,) = work_for(FLOATS.replace(convolution=False), workload=path)
    assert (unfolded.n, unfolded.k, unfolded.windows) == (50, 36, None)
    assert read_task({"device": "kv260"}, None, None, None, path, None, None, False).pins[
        "convolution"
    ]


@pytest.mark.parametrize("spec", [BYTES, FLOATS])
def test_a_window_past_a_limit_is_not_timed(tmp_path, spec):
    net = Net((1, 8, 4, 4))
    far = net.conv(net.conv("x", 8, 3), 8, [1, 3], dilations=[1, 256], pads=[0, 256] * 2)
    y = net.conv(far, 8, 3)
    path = saved(tmp_path, net.quantized(y) if spec is BYTES else net.model(y))
    layers = gemmgen.run(spec, path, net.input()).layers
    assert [layer.where for layer in layers] == ["kernel", "cpu", "kernel"]
    assert cycles_by_name(spec, path).keys() == {layers[0].name, layers[2].name}


def test_the_design_that_explore_saves_runs_the_network_whole(network, tmp_path):
    path, feeds = network
    best = gemmgen.explore(workload=path, output=tmp_path / "best.yaml", **ARRAY).best
    spec = best.spec
    assert spec.convolution and spec.programs and spec.window_lanes
    assert spec.epilogue == ("bias", "requantize", "table", "residual")
    assert best.cycles == gemmgen.check(spec, workload=path).predicted_on_device.cycles
    ran = gemmgen.run(tmp_path / "best.yaml", path, feeds)
    assert ran.ok and [layer.where for layer in ran.layers] == ["kernel"] * 5


def test_explore_keeps_what_is_pinned(network):
    pins = {"window_lanes": 0, "convolution": False, "epilogue": "bias,requantize"}
    spec = gemmgen.explore(workload=network[0], **ARRAY, **pins).best.spec
    assert spec == spec.replace(**pins)


def test_explore_sizes_the_engine_for_a_workload_file():
    found = gemmgen.explore(workload=LAYERS, dtype="int8", **ARRAY)
    spec = found.best.spec
    assert spec.convolution and spec.window_lanes == 32 and "residual" in spec.epilogue
    assert "W is window_lanes" in repr(found)
    narrow = gemmgen.explore(workload=LAYERS, dtype="int8", window_lanes=2, **ARRAY).best
    assert narrow.spec.window_lanes == 2 and narrow.cycles > 2 * found.best.cycles
    for problem, _ in found.best.predicted.calls:  # as `--verify` sends them
        assert _problem(json.loads(json.dumps(problem_dict(problem)))) == problem


def test_im2col_serves_better_than_taps_that_are_mostly_padding():
    work = [IMAGE | {"channels": 1, "filters": 8}]
    assert not gemmgen.explore(workload=work, dtype="int8", **ARRAY).best.spec.convolution
    assert "layers" not in [rule.name for rule in gemmgen.check(PLAIN, workload=work).rules]


def test_check_advises_the_parts_that_a_network_lacks(network):
    rule = gemmgen.check(PLAIN, workload=network[0]).rule("layers")
    assert rule.severity == "note" and "im2col for 1 layer" in rule.message
    assert rule.fixes[0].keys() == {"convolution", "window_lanes", "epilogue"}
    for fix in rule.fixes:
        after = gemmgen.check(PLAIN.replace(**fix), workload=network[0])
        assert after.ok and after.rule("layers").severity == "info"


def test_check_notes_the_parts_that_a_workload_never_uses():
    rule = gemmgen.check(BYTES, workload=LAYERS[:1]).rule("layers")
    assert rule.message == "the work never uses window_lanes or table"
    assert rule.fixes[0]["window_lanes"] == 0 and "residual" in rule.fixes[0]["epilogue"]
    assert "layers" not in [rule.name for rule in gemmgen.check(BYTES, size=(8, 8, 8)).rules]


def test_check_advises_a_wider_engine():
    before = gemmgen.check(BYTES, workload=LAYERS)
    rule = before.rule("window")
    assert "depthwise is limited by the lanes" in rule.message
    assert rule.fixes == ({"window_lanes": 8},)
    after = gemmgen.check(BYTES.replace(window_lanes=8), workload=LAYERS)
    assert after.predicted.cycles < 0.95 * before.predicted.cycles


@pytest.mark.parametrize("work", [LAYERS, LAYERS[1:]])
def test_the_report_shows_the_engine_and_its_layers(work):
    html = gemmgen.report(WIDE, workload=work).html
    assert "line buffer 64 KiB" in html and "3x3 max_pool" in html
    assert ("The tiling of C" in html) == (work is LAYERS)


def test_a_first_layer_that_folds_to_a_product_needs_no_convolution(tmp_path):
    net = Net((1, 3, 24, 24))
    x = net.conv(net.conv("x", 16, 3, strides=[2, 2]), 16, 3, group=16)
    path = saved(tmp_path, net.quantized(x))
    spec = gemmgen.explore(workload=path, **ARRAY, window_lanes=8, programs=True).best.spec
    first, depthwise = work_for(spec, workload=path)
    assert not spec.convolution and (first.k, first.phases) == (32, depthwise.phases)
    assert gemmgen.check(spec, workload=path).rule("layers").severity == "info"
    assert gemmgen.run(spec, path, net.input()).ok


def test_units_in_separate_banks_cannot_share_an_image(network):
    rule = gemmgen.check(APART, workload=network[0]).rule("layers")
    assert rule.severity == "warning" and rule.fixes[0] == {"banks": [0] * 9}
    on_card = [
        read_task({"device": "u250", "dtype": "int8"}, None, None, None, work, None, None, False)
        for work in (network[0], LAYERS[:1])
    ]
    assert on_card[0].pins["units"] == 1 and on_card[0].pins["convolution"]
    assert not {"units", "convolution"} & on_card[1].pins.keys()


@pytest.mark.parametrize("spec", [BYTES, FLOATS])
def test_the_record_of_a_run_has_the_calls_that_check_times(tmp_path, spec):
    net = Net((1, 8, 6, 6))
    x = net.conv(net.activation(net.conv("x", 8, 3), "SiLU"), 8, 3, group=8)
    y = net.add("MaxPool", net.add("Add", net.conv(x, 8, 3, group=2), x), kernel_shape=[2, 2])
    path = saved(tmp_path, net.quantized(y) if spec is BYTES else net.model(y))
    recorded = read_run(gemmgen.run(spec, path, net.input()), spec).work
    assert [one.call for one in recorded] == [one.call for one in work_for(spec, workload=path)]
    assert recorded[0].windows and recorded[-1].is_for_engine == (spec is BYTES)


def test_the_record_has_a_folded_layer_and_slices_as_they_ran(tmp_path):
    net, spec = Net((1, 3, 8, 8)), BYTES.replace(layouts="TN,NN")
    x = net.conv("x", 16, 2, strides=[2, 2], pads=[0] * 4)
    y = net.conv(
        net.add("Slice", net.conv(net.add("Slice", x, [8], [16], [1]), 8), [1], [4], [1]), 4
    )
    path = saved(tmp_path, net.quantized(y))
    ran = gemmgen.run(spec, path, net.input())
    recorded = read_run(ran, spec).work
    assert (ran.layers[0].shape, recorded[0].k, recorded[1].pitches) == ((16, 12, 16), 16, (16, 0))
    assert [one.call for one in recorded] == [one.call for one in work_for(spec, workload=path)]
    for damage in ({"shape": [1, 2]}, {"shape": [1, 2, 3], "pitches": [-1, "wide"]}):
        ran.layers[0].call.update(damage)
        with pytest.raises(gemmgen.InputError, match="not what `gemmgen run` gave"):
            read_run(ran, spec)


@pytest.mark.parametrize("damage", [{"groups": 0}, {"m": "many"}, {"windows": {"y": {}}}])
def test_a_damaged_walk_in_a_record_is_refused(tmp_path, damage):
    net = Net((1, 4, 4, 4))
    ran = gemmgen.run(FLOATS, saved(tmp_path, net.model(net.conv("x", 4, 3))), net.input())
    ran.layers[0].walk.update(damage)
    with pytest.raises(gemmgen.InputError):
        gemmgen.report(FLOATS, run=ran)


@pytest.mark.parametrize("key", ["count", "batch"])
def test_a_layer_that_is_never_run_uses_no_part(key):
    work = [LAYERS[2] | {key: 0}, {"n": 8, "k": 8, "m": 8}]
    checked = gemmgen.check(APART, workload=work)
    assert "window" not in [rule.name for rule in checked.rules]
    assert "never uses convolution or window_lanes" in checked.rule("layers").message


def test_parts_are_proposed_with_what_lets_the_units_share_an_image():
    spec = APART.replace(convolution=False, window_lanes=0)
    fixes = gemmgen.check(spec, workload=LAYERS).rule("layers").fixes
    assert fixes
    for fix in fixes:
        after = gemmgen.check(spec.replace(**fix), workload=LAYERS).rule("layers")
        assert after.message == "the work never uses table"


def test_a_wider_engine_must_pay_for_itself():
    def lanes(count):
        work = [{"n": 64, "k": 512, "m": 512, "count": count}, LAYERS[2]]
        return gemmgen.explore(workload=work, dtype="int8", **ARRAY).best.spec.window_lanes

    assert lanes(20) < 8 < lanes(1)
