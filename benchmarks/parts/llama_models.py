"""Published models in stock llama.cpp, on the simulated C++ kernel and on the CPU backend."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import gguf
import llama_cpp
from results import Row, require

import gemmgen

#: With fewer than 32 tokens at once, the build's BLAS takes none of the CPU backend's products.
AT_ONCE = 31
PROMPT, NEW_TOKENS = "Paris is", 3
#: llama-perplexity scores the second half of each chunk, less one token.
CONTEXT, CHUNKS = 4 * AT_ONCE, 2
TEXT = (
    "The river rises in the mountains and flows north through a wide valley before it reaches the "
    "sea. For hundreds of years, farmers have used its water to grow wheat and fruit, and small "
    "boats have carried their goods to the towns along the coast. In the spring, when the snow "
    "melts, the water can rise by several metres in a single day. The oldest villages were "
    "therefore built on low hills, well away from the banks, and their fields were protected by "
    "walls of earth and stone. Each family had to look after its own part of the wall, and those "
    "who failed to do so could lose their land. The first bridge was made of wood, and it was "
    "swept away three times before the town could afford a better one. When the railway arrived, "
    "trade on the river fell quickly, and many of the boatmen left to find work in the factories "
    "of the capital. The old harbour filled with mud, and the warehouses stood empty for almost "
    "fifty years. Today most of them have been turned into flats, shops and restaurants. A dam "
    "near the source now holds back the worst of the floods and makes enough electricity for the "
    "whole region, but it also stops the salmon from reaching the streams where they once laid "
    "their eggs. Scientists have counted the fish every autumn since it was finished, and they "
    "hope that a new channel around the dam will bring them back."
)


def conditions() -> str:
    return f"on {CHUNKS * (CONTEXT // 2 - 1)} scored tokens, with llama.cpp {llama_cpp.build()}"


def perplexity(model: Path, *arguments: object, **options: object) -> tuple[float, str]:
    sizes = ("-c", CONTEXT, "-b", CONTEXT, "-ub", AT_ONCE, "--chunks", CHUNKS, "-t", 1)
    plain = ("-p", TEXT, "-fa", "on", "--no-warmup")
    command = ("llama-perplexity", "-m", model, *plain, *sizes, *arguments)
    finished = llama_cpp.succeed(*command, **options)
    return float(re.search(rf"\[{CHUNKS}\]([\d.]+)", finished.stdout)[1]), finished.stderr


def exact_perplexity(model: Path) -> float:
    """With the same weights as floats, so that no activation is rounded to eight bits."""
    with tempfile.TemporaryDirectory() as folder:
        floats = Path(folder) / "floats.gguf"
        llama_cpp.succeed("llama-quantize", "--allow-requantize", model, floats, "F32", 1)
        return perplexity(floats, "-ub", CONTEXT)[0]


def share_on_kernel(model: Path, log: str) -> float:
    """Each matrix in the file is multiplied once a pass, but for the tables that are only read."""
    names = {tensor.name for tensor in gguf.GGUFReader(model).tensors if len(tensor.shape) == 2}
    names -= {"position_embd.weight", *["token_embd.weight"] * ("output.weight" in names)}
    counts = Counter(name for name, place in llama_cpp.products(log) if place == "kernel")
    return counts.total() / (len(names) * max(counts.values()))


def backend_for(tokens: int, project: Path) -> Path:
    """The quickest to simulate for so many tokens at once: a PE for each, and no DSP cascades."""
    array = {"pes": tokens, "tile_n": tokens, "lanes": 8, "tile_m": 192, "mul_impl": "fabric"}
    spec = gemmgen.Spec(dtype="nbits8", b_dtype="gguf", allow_stall=True, **array)
    folder = llama_cpp.backend_folder(spec, project / str(tokens))
    compiler = ["CXX=clang++"] if shutil.which("clang++") else []
    llama_cpp.make(folder, "sim", "CXXFLAGS=-O3 -march=native", *compiler)
    return folder / "libggml-gemm-sim.so"


def row(name: str, mix: str, for_one: Path, for_many: Path) -> Row:
    model = llama_cpp.published(name, mix)
    command = llama_cpp.complete(model, PROMPT, NEW_TOKENS)
    text = llama_cpp.succeed(*command, *llama_cpp.ON_KERNEL, backend=for_one, GEMM_VERBOSE="1")
    ours, log = perplexity(model, *llama_cpp.ON_KERNEL, backend=for_many, GEMM_VERBOSE="1")
    require({place for _, place in llama_cpp.products(log)} == {"kernel"}, log)
    theirs, _ = perplexity(model)
    require(abs(ours / theirs - 1) < 0.01, f"{name}: a perplexity of {ours} against {theirs}")
    return {
        "model": f"{name}, {mix}",
        f"after “{PROMPT}”": text.stdout.strip(),
        "on the CPU": llama_cpp.succeed(*command).stdout.strip(),
        "products on the kernel": f"{share_on_kernel(model, text.stderr):.0%}",
        "perplexity": f"{ours:.4f}",
        "the CPU's": f"{theirs:.4f}",
        "difference": f"{ours / theirs - 1:+.2%}",
        "unrounded": f"{exact_perplexity(model):.2f}",
    }


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as project:
        backends = [backend_for(tokens, Path(project)) for tokens in (1, AT_ONCE)]
        for name, mix in product(llama_cpp.MODELS, llama_cpp.MIXES):
            yield row(name, mix, *backends)
