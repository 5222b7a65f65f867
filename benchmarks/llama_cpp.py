"""Stock llama.cpp with a backend of ours, and published models as GGUF files.

`make .venv/llama/installed` fetches llama.cpp into that folder, and LLAMA_ENV may name another. The
models are kept in gemmgen's cache.
"""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import ml_dtypes  # noqa: F401  (gives numpy the bfloat16 that safetensors asks for)
import numpy as np
from results import require

import gemmgen
from gemmgen.base import cache, process

ENV = Path(os.environ.get("LLAMA_ENV") or Path(__file__).parents[1] / ".venv/llama")
SOURCE = ENV / "source"
MODELS = {"SmolLM2-135M": "HuggingFaceTB/SmolLM2-135M-Instruct", "GPT-2": "openai-community/gpt2"}
MIXES = ("Q4_0", "Q4_K_M")
ON_KERNEL = ("--device", "gemm")


def backend_folder(spec: Any, project: Path) -> Path:
    return Path(gemmgen.generate(spec, project).output) / "host/ggml"


def make(folder: Path, *arguments: str) -> None:
    process.run(["make", f"LLAMA_CPP={SOURCE}", *arguments], cwd=folder)


def run(
    program: str | Path, *arguments: object, backend: Path | None = None, **variables: str
) -> subprocess.CompletedProcess[str]:
    """Runs one of llama.cpp's programs, which may fail."""
    if backend:
        variables["GGML_BACKEND_PATH"] = str(backend)
    return subprocess.run(
        [ENV / "bin" / program, *map(str, arguments)],
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )


def succeed(program: str, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
    finished = run(program, *arguments, **options)
    require(finished.returncode == 0, finished.stderr[-2000:])
    return finished


def build() -> str:
    """The programs of conda-forge do not know their own number."""
    return next(ENV.glob("conda-meta/llama.cpp-*.json")).name.split("-")[1]


def complete(model: Path, prompt: str, tokens: int) -> tuple[object, ...]:
    """The command that continues a prompt with the likeliest tokens."""
    plain = ("-no-cnv", "--no-warmup", "--no-display-prompt", "--ignore-eos", "--temp", 0)
    plain += ("-fa", "on")
    return "llama-completion", "-m", model, "-p", prompt, "-n", tokens, "-c", 256, "-t", 1, *plain


def products(log: str) -> list[tuple[str, str]]:
    """The weights and the place of each product, from the lines of GEMM_VERBOSE."""
    return re.findall(r"gemm: (\S+) \w+ \d+ x \d+ x \d+ (kernel|cpu)\n", log)


def write(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class Shape(NamedTuple):
    layers: int
    hidden: int
    feed_forward: int
    heads: int
    kv_heads: int
    vocabulary: int


def start_llama(path: Path, shape: Shape) -> tuple[gguf.GGUFWriter, dict[str, tuple[int, ...]]]:
    """The writer of a Llama whose tokens are bytes and numbers, and the tensors that it needs."""
    writer = gguf.GGUFWriter(path, "llama")
    _describe_llama(writer, shape, 2048, 1e-5)
    writer.add_tokenizer_model("llama")
    words = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
    writer.add_token_list(words + [f"[{number}]" for number in range(len(words), shape.vocabulary)])

    hidden, wide = shape.hidden, shape.feed_forward
    keys = hidden // shape.heads * shape.kv_heads
    layer = {
        **dict.fromkeys(("attn_norm", "ffn_norm"), (hidden,)),
        **dict.fromkeys(("attn_q", "attn_output"), (hidden, hidden)),
        **dict.fromkeys(("attn_k", "attn_v"), (keys, hidden)),
        **dict.fromkeys(("ffn_gate", "ffn_up"), (wide, hidden)),
        "ffn_down": (hidden, wide),
    }
    tensors = {f"blk.{at}.{name}": layer[name] for at in range(shape.layers) for name in layer}
    tensors |= dict.fromkeys(("token_embd", "output"), (shape.vocabulary, hidden))
    tensors["output_norm"] = (hidden,)
    return writer, {f"{name}.weight": size for name, size in tensors.items()}


def _describe_llama(writer: gguf.GGUFWriter, shape: Shape, context: int, epsilon: float) -> None:
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(shape.hidden)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_context_length(context)
    writer.add_layer_norm_rms_eps(epsilon)


def published(name: str, mix: str) -> Path:
    """The model as llama-quantize makes it."""

    def quantize(folder: Path) -> None:
        _convert(MODELS[name], folder / "whole.gguf")
        for each in MIXES:
            succeed("llama-quantize", folder / "whole.gguf", folder / f"{each}.gguf", each, 1)
        (folder / "whole.gguf").unlink()

    return cache.entry("models", [MODELS[name], "gguf"], quantize) / f"{mix}.gguf"


def _convert(repository: str, path: Path) -> None:
    """llama.cpp's own converter needs PyTorch, so this does its work for the two models."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    config, tokenizer = (
        json.loads(Path(hf_hub_download(repository, file)).read_text(encoding="utf-8"))
        for file in ("config.json", "tokenizer.json")
    )
    tensors = load_file(hf_hub_download(repository, "model.safetensors"))
    is_llama = config["model_type"] == "llama"
    writer = gguf.GGUFWriter(path, config["model_type"])
    layers = config["num_hidden_layers" if is_llama else "n_layer"]
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA if is_llama else gguf.MODEL_ARCH.GPT2, layers)
    for name, values in (_llama if is_llama else _gpt2)(writer, config, tensors):
        writer.add_tensor(
            names.get_name(name, (".weight", ".bias")), np.ascontiguousarray(values, np.float32)
        )

    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if is_llama else "gpt-2")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    write(writer)


Tensors = dict[str, np.ndarray]


def _llama(writer: Any, config: Any, tensors: Tensors) -> Iterator[tuple[str, np.ndarray]]:
    sizes = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads")
    shape = Shape(*(config[key] for key in (*sizes, "num_key_value_heads", "vocab_size")))
    _describe_llama(writer, shape, config["max_position_embeddings"], config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    for name, values in tensors.items():
        # llama.cpp rotates neighbours, where the hub's models rotate the two halves of a head.
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            halves = values.reshape(-1, 2, shape.hidden // shape.heads // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        yield name, values


def _gpt2(writer: Any, config: Any, tensors: Tensors) -> Iterator[tuple[str, np.ndarray]]:
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    for name, values in tensors.items():
        if not name.endswith(".attn.bias"):  # the causal mask
            yield name, values.T if ".c_" in name else values
