"""Builds the RTL's arithmetic units on their own, and streams numpy columns through them."""

import random
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2
import numpy as np

from gemmgen.base import process, toolchain
from gemmgen.design.spec import Spec
from gemmgen.emit.rtl.top import arith_counts
from gemmgen.rules.arithmetic import formats
from gemmgen.rules.finding import Subject
from gemmgen.sim.rtl.verilate import runtime as verilator_runtime
from gemmgen_runtime.formats import FORMATS
from gemmgen_runtime.operators import OPERATORS
from gemmgen_runtime.reference.arithmetic import from_bits, same, to_bits

HW = Path(str(files("gemmgen.hw")))
BENCH = Path(__file__).parents[1] / "hw" / "units"
#: Verilator's options for finding a module by its name.
LIBRARY = [
    word for folder in sorted({p.parent for p in HW.glob("*/*.sv")}) for word in ("-y", folder)
]


def source(module):
    return next(HW.glob(f"*/{module}.sv"))


PACKAGES = [source(f"gg_{name}_pkg") for name in ("format", "lane", "ram", "stage")]


@dataclass(frozen=True)
class Unit:
    """`kind` is one of probe_pkg's; the spec gives its formats and operators."""

    kind: str
    spec: Spec

    def __str__(self):
        geometry = ("pes", "inner_n", "inner_m", "lanes")
        values = [v for key, v in self.spec.given.items() if key not in geometry]
        words = ["+".join(v) if isinstance(v, tuple) else str(v) for v in values]
        return "-".join([self.kind, *words])


def unit(kind, dtype, lanes=1, **keys):
    return Unit(kind, Spec(dtype=dtype, pes=1, inner_n=1, lanes=lanes, inner_m=1, **keys))


def accepted_units(kind, count, seed, **choices):
    """Seeded units of any arithmetic that `check` accepts; `choices` lists other keys' values."""
    rng, units = random.Random(seed), []
    while len(units) < count:
        is_float = len(units) % 3 == 0
        family = [name for name, fmt in FORMATS.items() if fmt.is_float == is_float]
        keys = {key: rng.choice(family) for key in ("dtype", "b_dtype", "acc_dtype", "out_dtype")}
        keys |= {key: rng.choice(values) for key, values in choices.items()}
        if len(units) % 2:
            keys["map_op"] = rng.choice([name for name in OPERATORS if OPERATORS[name].maps])
            keys["reduce_op"] = rng.choice(list(OPERATORS))
        drawn = unit(kind, **keys)
        if formats(Subject(drawn.spec)).severity != "error":
            units.append(drawn)
    return units


def verilate(units, folder, *options):
    """Runs Verilator on a bench of these units, with every lint warning fatal."""
    text = (BENCH / "bench.sv.j2").read_text()
    loader = jinja2.PackageLoader("gemmgen.templates", "")
    template = jinja2.Environment(
        loader=loader, trim_blocks=True, keep_trailing_newline=True
    ).from_string(text)
    (folder / "bench.sv").write_text(template.render(units=units, arith_counts=arith_counts))
    sources = [*PACKAGES, BENCH / "probe_pkg.sv", BENCH / "probe.sv", "bench.sv"]
    verilator = toolchain.verilator()
    command = [verilator.path, "-Wall", "--top-module", "bench", *LIBRARY, *sources, *options]
    return process.run(command, cwd=folder, env=verilator.env, check=False)


class Bench:
    """One executable that holds all the given units."""

    def __init__(self, units, folder, optimize=False):
        self.units, self.folder = list(units), folder
        finished = verilate(self.units, folder, "--cc", "--Mdir", ".", "--x-initial", "unique")
        assert finished.returncode == 0, finished.output
        model = [*sorted(folder.glob("Vbench*.cpp")), BENCH / "main.cpp"]
        include = toolchain.verilator().root / "include"
        flags = ["-std=c++17", "-w", "-pthread", "-Og" if optimize else "-O0"]
        inputs = ["-I.", f"-I{include}", *_as_one_file(model), verilator_runtime()]
        process.run([*toolchain.compiler().command, *flags, *inputs, "-o", "bench"], cwd=folder)

    def run(self, unit, columns, latency, fmt, results=1):
        """The unit's outputs `latency` cycles after each row, as `results` columns of `fmt`."""
        count = len(columns[0])
        rows = np.empty((count + latency, len(columns)), np.uint64)
        for index, column in enumerate(columns):
            rows[:count, index] = to_bits(column)
        rows[count:] = rows[count - 1]
        rows.tofile(self.folder / "in.bin")
        arguments = [str(n) for n in (self.units.index(unit), len(columns), results)]
        process.run([self.folder / "bench", *arguments, "in.bin", "out.bin"], cwd=self.folder)
        outputs = np.fromfile(self.folder / "out.bin", np.uint64).reshape(len(rows), results)
        return from_bits(outputs[latency:].T, fmt)


def assert_same(got, expected, fmt, *inputs):
    """Bit for bit, any NaN being as good as another."""
    assert got.shape == expected.shape and got.dtype == expected.dtype
    wrong = np.flatnonzero(~same(got, expected, fmt))
    lines = [
        f"row {i}: {[hex(to_bits(x)[i]) for x in inputs]} "
        f"gave {to_bits(got)[i]:#x}, not {to_bits(expected)[i]:#x}"
        for i in wrong[:5]
    ]
    assert not lines, f"{len(wrong)} of {len(got)} differ:\n" + "\n".join(lines)


def _as_one_file(sources):
    """Options that compile several sources at once, so that their headers are read only once."""
    return [*(word for source in sources[1:] for word in ("-include", source)), sources[0]]
