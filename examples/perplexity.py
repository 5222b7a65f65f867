"""What four-bit weights cost: SmolLM2-135M's perplexity, in the kernel's own arithmetic.

The products of every layer's weights go through the driver. Attention, the norms and the output
layer stay on the host in float32. Needs `huggingface_hub`, `safetensors` and `tokenizers` 1.0 or
newer, and downloads 270 MB of weights.
"""

import json
import sys
from pathlib import Path

import ml_dtypes  # noqa: F401  (it teaches numpy the weights' bfloat16)
import numpy as np

import gemmgen

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ARRAY = {"pes": 4, "lanes": 8, "tile_n": 64, "tile_m": 128}
#: The formats of the activations and of the weights.
FORMATS = [("float32", "float32"), ("q8_0", "q4_0"), ("mxfp8", "mxfp4")]
TEXT = (
    "The town lies at the mouth of a slow river, and for most of its history it lived from the "
    "sea. Every morning the boats went out before sunrise, and every afternoon the catch was sold "
    "on the stone steps beside the harbour. When the railway arrived, the fish could reach the "
    "capital in a single night, and the town grew quickly. New streets were built on the hill, "
    "along with a school, a hospital and a small theatre. But the river carried more and more "
    "sand, and the larger ships could no longer enter. By the middle of the last century, most of "
    "the young people had left to find work in the cities. Today the old warehouses have been "
    "turned into shops and restaurants, and in summer the visitors outnumber the people who live "
    "there. A few boats still go out each morning, and their owners still sell the fish on the "
    "same stone steps."
)


def download():
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text(encoding="utf-8"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    return config, weights, np.array(tokenizer.encode(TEXT).ids)


def log_softmax(scores):
    scores = scores - scores.max(axis=-1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=-1, keepdims=True))


def rotate(heads, theta):
    """Rotary positions, on heads × tokens × depth."""
    tokens, half = heads.shape[1], heads.shape[2] // 2
    angles = np.outer(np.arange(tokens), theta ** (-np.arange(half) / half)).astype(np.float32)
    cos, sin, low, high = np.cos(angles), np.sin(angles), heads[..., :half], heads[..., half:]
    return np.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)


def attend(config, q, k, v):
    count = config["num_attention_heads"]
    tokens, depth = len(q), q.shape[1] // count
    q, k, v = (x.reshape(tokens, -1, depth).swapaxes(0, 1) for x in (q, k, v))
    k, v = (x.repeat(count // len(x), axis=0) for x in (k, v))
    q, k = (rotate(x, config["rope_theta"]) for x in (q, k))
    scores = np.where(np.tri(tokens, dtype=bool), q @ k.swapaxes(1, 2) / depth**0.5, -np.inf)
    return (np.exp(log_softmax(scores)) @ v).swapaxes(0, 1).reshape(tokens, -1)


def perplexity(config, weights, tokens, matmul):
    def weight(name):
        return weights[f"model.{name}.weight"].astype(np.float32)

    def linear(x, name):
        return matmul(x, weight(name).T)

    def norm(x, name):
        mean_square = np.mean(x * x, axis=-1, keepdims=True)
        return x / np.sqrt(mean_square + config["rms_norm_eps"]) * weight(name)

    embedding = weight("embed_tokens")
    state = embedding[tokens[:-1]]
    for index in range(config["num_hidden_layers"]):
        layer = f"layers.{index}"
        x = norm(state, f"{layer}.input_layernorm")
        q, k, v = (linear(x, f"{layer}.self_attn.{name}_proj") for name in "qkv")
        state = state + linear(attend(config, q, k, v), f"{layer}.self_attn.o_proj")
        x = norm(state, f"{layer}.post_attention_layernorm")
        gate, up = (linear(x, f"{layer}.mlp.{name}_proj") for name in ("gate", "up"))
        silu = gate * (1 + np.tanh(gate / 2)) / 2
        state = state + linear(silu * up, f"{layer}.mlp.down_proj")
    predictions = log_softmax(norm(state, "norm") @ embedding.T)
    return float(np.exp(-predictions[np.arange(len(state)), tokens[1:]].mean()))


def main(backend="numpy", model=None):
    config, weights, tokens = model or download()
    print(f"Perplexity on {len(tokens)} tokens")
    print(f"{'numpy alone':<18} {perplexity(config, weights, tokens, np.matmul):.3f}")
    for a, b in FORMATS:
        spec = gemmgen.Spec(dtype=a, b_dtype=b, **ARRAY)
        with gemmgen.accelerator(spec, backend) as device:  # on a board: Accelerator.xrt(...)
            print(f"{f'{a} x {b}':<18} {perplexity(config, weights, tokens, device.matmul):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
