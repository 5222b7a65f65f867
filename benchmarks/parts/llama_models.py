"""Published models in stock llama.cpp, on the simulated C++ kernel and on the CPU backend."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import gguf
import llama_cpp
from results import Row, require

import gemmgen

SPEC = gemmgen.Spec(dtype="nbits8", b_dtype="gguf", pes=1, lanes=16, tile_n=16, tile_m=128)
PROMPT, NEW_TOKENS, CONTEXT = "Paris is", 3, 16
TEXT = (
    "The river rises in the mountains and flows north through a wide valley before it reaches the "
    "sea. For hundreds of years, farmers have used its water to grow wheat and fruit, and small "
    "boats have carried their goods to the towns along the coast. In the spring, when the snow "
    "melts, the water can rise by several metres in a single day."
)


def conditions() -> str:
    return f"with llama.cpp {llama_cpp.build()}"


def perplexity(model: Path, *arguments: object, **options: object) -> tuple[float, str]:
    """With fewer than 32 tokens at once, the build's BLAS takes none of the CPU's products."""
    sizes = ("-c", CONTEXT, "-b", CONTEXT, "--chunks", 1, "-t", 1, "--no-warmup")
    command = ("llama-perplexity", "-m", model, "-p", TEXT, "-fa", "on", *sizes, *arguments)
    finished = llama_cpp.succeed(*command, **options)
    return float(re.search(r"\[1\]([\d.]+)", finished.stdout)[1]), finished.stderr


def exact_perplexity(model: Path) -> float:
    """With the same weights as floats, so that no activation is rounded to eight bits."""
    with tempfile.TemporaryDirectory() as folder:
        floats = Path(folder) / "floats.gguf"
        llama_cpp.succeed("llama-quantize", "--allow-requantize", model, floats, "F32", 1)
        return perplexity(floats)[0]


def share_on_kernel(model: Path, log: str) -> float:
    """Each matrix in the file is multiplied once a pass, but for the tables that are only read."""
    names = {tensor.name for tensor in gguf.GGUFReader(model).tensors if len(tensor.shape) == 2}
    names -= {"position_embd.weight", *["token_embd.weight"] * ("output.weight" in names)}
    counts = Counter(name for name, place in llama_cpp.products(log) if place == "kernel")
    return counts.total() / (len(names) * max(counts.values()))


def row(name: str, mix: str, model: Path, backend: Path) -> Row:
    options = {"backend": backend, "GEMM_VERBOSE": "1"}
    command = llama_cpp.complete(model, PROMPT, NEW_TOKENS)
    text = llama_cpp.succeed(*command, *llama_cpp.ON_KERNEL, **options)
    ours, log = perplexity(model, *llama_cpp.ON_KERNEL, **options)
    require(llama_cpp.products(log), log)
    theirs, _ = perplexity(model)
    exact = exact_perplexity(model)
    require(abs(ours / exact - 1) < 0.2, f"{name}: a perplexity of {ours} against {exact}")
    return {
        "model": f"{name}, {mix}",
        f"after “{PROMPT}”": text.stdout.strip(),
        "on the CPU": llama_cpp.succeed(*command).stdout.strip(),
        "products on the kernel": f"{share_on_kernel(model, text.stderr):.0%}",
        "perplexity": f"{ours:.2f}",
        "against the CPU's": f"{ours / theirs - 1:+.1%}",
        "against exact": f"{ours / exact - 1:+.1%}",
        "the CPU's against exact": f"{theirs / exact - 1:+.1%}",
    }


def measure() -> Iterator[Row]:
    cases = [
        (*case, llama_cpp.published(*case)) for case in product(llama_cpp.MODELS, llama_cpp.MIXES)
    ]
    with tempfile.TemporaryDirectory() as project, ThreadPoolExecutor(len(cases)) as pool:
        folder = llama_cpp.backend_folder(SPEC, Path(project) / "project")
        llama_cpp.make(folder, "sim", "CXXFLAGS=-O3 -march=native")
        yield from pool.map(lambda case: row(*case, folder / "libggml-gemm-sim.so"), cases)
