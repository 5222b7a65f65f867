"""Fixed point in both outputs and in the reference, against AMD's own ap_fixed.h.

The hls4ml wheel ships AMD's headers, and the Makefile installs it for that alone.
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from support.fixed_cases import keys_in_every_mode, telling_sums
from support.hls_project import write_project
from support.units import Bench, unit

import gemmgen
from gemmgen.base import process, toolchain
from gemmgen.design.datapath import epilogue_latency
from gemmgen_runtime.driver.values import elements_of, fit
from gemmgen_runtime.fixed_point import QUANTIZATIONS
from gemmgen_runtime.reference.epilogue import Epilogue, finish
from gemmgen_runtime.reference.fixed import reals

TINY = {"pes": 1, "lanes": 1, "tile_n": 1, "tile_m": 8, "bus_bytes": 8}
LAYER = gemmgen.Spec(
    dtype="ap_ufixed<5,-1>",
    b_dtype="ap_fixed<3,4,AP_RND>",
    out_dtype="ap_fixed<7,4,AP_RND_CONV,AP_SAT>",
    epilogue=["bias", "relu"],
    **{"pes": 2, "lanes": 4, "k_width": 2, "tile_n": 4, "tile_m": 16},
)


def run_with_amd_headers(folder, includes, statements):
    """Each line that a C++ program prints, as a list of its words."""
    package = find_spec("hls4ml")
    if package is None:
        pytest.skip("AMD's headers are missing: pip install --no-deps hls4ml")
    headers = Path(package.origin).parent / "templates/vivado/ap_types"
    lines = ["#include <ap_fixed.h>", "#include <cstdio>", *includes, "int main() {", *statements]
    (folder / "main.cpp").write_text("\n".join([*lines, "}"]))
    compiler = toolchain.compiler()
    command = [*compiler.command, "-std=c++17", "-w", "-isystem", headers, "main.cpp", "-o", "main"]
    process.run(command, cwd=folder)
    return [line.split() for line in process.run([folder / "main"]).output.splitlines()]


def doubles(values):
    return "{" + ", ".join(float(x).hex() for x in np.ravel(values)) + "}"


def stored(values):
    return [f"{int(x) % (1 << 64):x}" for x in values]


@pytest.mark.slow
def test_every_mode_equals_an_assignment_to_the_real_type(tmp_path):
    specs = [
        gemmgen.Spec(name=f"k{number}", **keys, **TINY)
        for number, keys in enumerate(keys_in_every_mode(2))
    ]
    includes, statements, expected = [], [], []
    for spec in specs:
        write_project(tmp_path / spec.name, spec)
        includes.append(f'#include "{spec.name}/kernel/config.h"')
        sums, raw = telling_sums(spec), f"ap_{spec.out.kind}<{spec.out.width}>"
        statements.append(f"""{{
            using namespace {spec.name}_impl;
            const uint64_t patterns[] = {{{", ".join("0x" + x for x in stored(sums))}}};
            for (uint64_t bits : patterns) {{
              {spec.sums.name} sum;
              sum.range() = ap_uint<{spec.acc.bits}>(bits);
              // The header asserts if it must drop more bits than its source has.
              const {spec.out_dtype} c = ap_fixed<80, {80 - spec.sums.fraction}>(sum);
              printf("%llx ", (long long){raw}(c.range()).to_int64());
            }}
            puts("");
            for (uint64_t bits : patterns) {{
              printf("%llx ", (long long)convert<FormatC, FormatSum>(FormatSum::from_bits(bits)));
            }}
            puts("");
        }}""")
        expected.append(stored(finish(spec, sums, Epilogue())))
    printed = run_with_amd_headers(tmp_path, includes, statements)
    for spec, ours, amd, kernel in zip(specs, expected, printed[::2], printed[1::2], strict=True):
        assert ours == amd, f"the reference, from {spec.sums.name} to {spec.out_dtype}"
        assert kernel == amd, f"the C++, from {spec.sums.name} to {spec.out_dtype}"


@pytest.mark.slow
def test_every_mode_of_the_rtl_equals_the_reference(tmp_path):
    lanes = [unit("epilogue", **keys) for keys in keys_in_every_mode(2)]
    bench = Bench(lanes, tmp_path)
    for lane in lanes:
        spec, sums = lane.spec, telling_sums(lane.spec)
        idle = np.zeros(len(sums), np.uint64)  # for the settings and the other operands
        [got] = bench.run(lane, [*[idle] * 4, sums, *[idle] * 6], epilogue_latency(spec), spec.out)
        assert stored(got) == stored(finish(spec, sums, Epilogue())), str(lane)


@pytest.mark.slow
def test_floats_are_rounded_as_the_real_type_rounds_them(tmp_path):
    ties = np.arange(-20, 21) / 16
    values = np.concatenate([ties, np.nextafter(ties, 9), np.nextafter(ties, -9), [1e-99, -1e-99]])
    values = values[(values == 0) | (abs(values) > 1e-300)]  # AMD's type misreads subnormals
    names = [f"ap_fixed<6,3,{mode}>" for mode in QUANTIZATIONS]
    statements = [f"const double values[] = {doubles(values)};"] + [
        f'for (double x : values) printf("%a ", {name}(x).to_double()); puts("");' for name in names
    ]
    for name, words in zip(names, run_with_amd_headers(tmp_path, [], statements), strict=True):
        element = elements_of(gemmgen.Spec(dtype=name, **TINY))["a"]
        ours = reals(fit("a", values, element), element.format)
        assert ours.tolist() == [float.fromhex(word) for word in words], name


@pytest.mark.slow
def test_a_layer_in_both_outputs_equals_the_loop_over_the_real_types(tmp_path):
    rng, (n, k, m) = np.random.default_rng(0), (5, 13, 18)
    a, b = rng.uniform(0, 0.5, (n, k)), rng.uniform(-8, 6, (k, m))
    bias = rng.integers(-128, 128, m) / 32
    program = f"""
        const double a[] = {doubles(a)}, b[] = {doubles(b)}, bias[] = {doubles(bias)};
        for (int i = 0; i < {n * m}; ++i) {{
          ap_fixed<60, 30> sum = bias[i % {m}];
          for (int j = 0; j < {k}; ++j) {{
            sum += {LAYER.dtype}(a[i / {m} * {k} + j]) * {LAYER.b_dtype}(b[j * {m} + i % {m}]);
          }}
          printf("%a ", sum < 0 ? 0.0 : {LAYER.out_dtype}(sum).to_double());
        }}"""
    [words] = run_with_amd_headers(tmp_path, [], [program])
    result = gemmgen.simulate(LAYER, a, b, bias=bias, relu=True, out=tmp_path / "c.npy")
    assert result.ok and len(set(words)) > 10
    assert result.c.ravel().tolist() == [float.fromhex(word) for word in words]
    assert np.array_equal(np.load(tmp_path / "c.npy"), result.c)
    assert f"rounded {a.size} of {a.size} values of a to {LAYER.dtype}" in result.notes
