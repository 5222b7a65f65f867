"""A GGUF file as a workload."""

import json
from collections import Counter
from pathlib import Path

import pytest
from support.gguf_files import write_gguf

import gemmgen
from gemmgen.base.errors import InputError
from gemmgen.commands.explore.model_keys import keys_for
from gemmgen.inputs import read_model, resolve_work, work_for

pytestmark = pytest.mark.filterwarnings("ignore:.*left out what the host leaves")

KEYS = {"embedding_length": 256, "attention.head_count": 4, "attention.head_count_kv": 2}
CONFIG = {
    "model_type": "llama",
    "hidden_size": 256,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 2,
    "intermediate_size": 512,
    "vocab_size": 300,
}
LAYER = {
    "attn_q": (256, 256),
    "attn_k": (128, 256),
    "attn_v": (128, 256),
    "attn_output": (256, 256),
    "ffn_gate": (512, 256),
    "ffn_up": (512, 256),
    "ffn_down": (256, 512),
}
SPEC = gemmgen.Spec(dtype="nbits8", b_dtype="gguf", pes=2, lanes=2, tile_n=16, tile_m=16)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def llama(usual="q4_k", head="q6_k", options=(), **others):
    tensors = {"token_embd.weight": (head, (300, 256)), "output_norm.weight": ("f32", (256,))}
    for layer in range(2):
        for name, shape in LAYER.items():
            tensors[f"blk.{layer}.{name}.weight"] = (others.get(name, usual), shape)
    return write_gguf("model.gguf", tensors, KEYS, **dict(options))


def shapes(work):
    counts = Counter()
    for one in work:
        counts[one.n, one.k, one.m, one.batch] += one.count
    return counts


@pytest.mark.parametrize(
    "dims", [{"tokens": 7}, {"tokens": 1, "context": 50, "batch": 3}, {"tokens": 9, "decode": 4}]
)
def test_it_has_the_products_of_the_models_config(dims):
    Path("config.json").write_text(json.dumps(CONFIG))
    expected = shapes(resolve_work(workload="config.json", dims=dims))
    assert shapes(resolve_work(workload=llama(), dims=dims)) == expected


def test_decode_adds_steps_of_one_token_at_their_mean_context():
    def work(**dims):
        return shapes(resolve_work(workload=llama(), dims=dims))

    step = work(tokens=1, context=13)
    assert work(tokens=10, decode=5) == work(tokens=10) + Counter({s: 5 * step[s] for s in step})


@pytest.mark.parametrize("tokens", [1, 8])
def test_decoding_needs_no_more_room_for_weights(tokens):
    def room(**dims):
        spec = SPEC.replace(device="kv260")
        rules = gemmgen.check(spec, workload=llama(), dims={"tokens": tokens, **dims}).rules
        return next(rule.message for rule in rules if rule.name == "capacity")

    assert room(decode=10_000) == room()


def test_each_tensor_is_timed_at_the_kernels_k():
    work = work_for(SPEC, workload=llama(attn_v="q8_0", ffn_down="q4_0"), dims={"tokens": 1})
    assert {one.name: (one.k, one.count) for one in work} == {
        "attn_q, attn_output": (320, 4),
        "attn_k": (320, 2),
        "attn_v": (512, 2),
        "ffn_gate, ffn_up": (320, 4),
        "ffn_down": (512, 2),
        "output": (512, 1),
    }


@pytest.mark.parametrize(
    ("usual", "head", "pins", "formats"),
    [
        ("q4_k", "q6_k", {}, ("nbits8", "gguf")),
        ("q4_0", "q8_0", {}, ("nbits8", "gguf")),
        ("q4_0", "q6_k", {"dtype": "nbits8"}, ("nbits8", "gguf")),
        ("q4_0", "q6_k", {"b_dtype": "q4_0"}, ("q8_0", "q4_0")),
        ("q4_0", "q4_0", {}, ("q8_0", "q4_0")),
        ("q4_0", "q4_0", {"b_dtype": "gguf"}, ("nbits8", "gguf")),
        ("q8_0", "q8_0", {}, ("q8_0", "q8_0")),
        ("f16", "f16", {}, ("float16", "float16")),
    ],
)
def test_the_formats_follow_the_files_types(usual, head, pins, formats):
    keys = keys_for(read_model(llama(usual, head), {"tokens": 1}), pins) | pins
    assert (keys["dtype"], keys["b_dtype"]) == formats


def test_explore_finds_a_design_and_keeps_the_file():
    options = {"device": "kv260", "workload": llama(), "dims": {"tokens": 1}, "pes": 1, "lanes": 2}
    assert gemmgen.explore(**options, top=1).best.spec.b_dtype == "gguf"
    with pytest.raises(InputError, match="this output is also an input"):
        gemmgen.explore(**options, output="model.gguf", force=True)


def test_experts_share_the_tokens():
    tensors = {"blk.0.ffn_up_exps.weight": ("q4_0", (8, 64, 32))}
    path = write_gguf("moe.gguf", tensors, {"expert_used_count": 2})
    work = resolve_work(workload=path, dims={"tokens": 5})
    assert shapes(work) == {(2, 32, 64, 1): 2, (1, 32, 64, 1): 6}


def test_any_part_of_a_split_model_stands_for_all():
    whole = resolve_work(workload=llama(), dims={"tokens": 1})
    llama(options={"split_max_tensors": 6})
    assert resolve_work(workload="model-00002-of-00003.gguf", dims={"tokens": 1}) == whole
    Path("model-00003-of-00003.gguf").unlink()
    with pytest.raises(InputError, match=r"00003-of-00003\.gguf: cannot read it"):
        read_model("model-00001-of-00003.gguf", {"tokens": 1})


def test_a_type_that_no_design_takes_is_named():
    with pytest.raises(InputError, match=r"no design takes IQ4_NL, the type of 94% of its weights"):
        read_model(llama("iq4_nl"), {"tokens": 1})
    with pytest.warns(UserWarning, match=r"no design takes Q2_K.*blk\.0\.attn_k\.weight"):
        work = work_for(SPEC, workload=llama(attn_k="q2_k"), dims={"tokens": 1})
    assert "attn_k" not in {one.name for one in work}


def test_a_tensor_of_an_unknown_type_is_named():
    path = Path(write_gguf("model.gguf", {"output.weight": ("q4_0", (2, 32))}))
    data = bytearray(path.read_bytes())
    data[data.index(b"output.weight") + len("output.weight") + 4 + 2 * 8] = 77
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"tensor output\.weight has the unknown type number 77"):
        read_model(path, {"tokens": 1})


def test_a_file_that_is_cut_short_anywhere_is_named():
    path = Path(llama())
    data = path.read_bytes()
    for size in (4, 7, 30, 101, 400, 9000, 40_000, 44_500, len(data) // 2, len(data) - 1):
        path.write_bytes(data[:size])
        with pytest.raises(InputError, match=rf"model\.gguf: it is truncated.* {size:,} bytes"):
            read_model(path, {"tokens": 1})
    for text in (b"", b"version https://git-lfs.github.com/spec/v1\n"):
        path.write_bytes(text)
        with pytest.raises(InputError, match="it is no GGUF file"):
            read_model(path, {"tokens": 1})


def test_under_another_name_it_is_not_taken_for_text():
    with pytest.raises(InputError, match=r"a GGUF model, .* if its name ends in \.gguf"):
        resolve_work(workload=Path(llama()).rename("sha256-0f"))


def names(tensors, keys=(), **dims):
    """How often each matrix is multiplied, in a file of like matrices."""
    path = write_gguf("m.gguf", {f"{name}.weight": ("q4_0", (64, 32)) for name in tensors}, keys)
    counts = Counter()
    for product in read_model(path, {"tokens": 1, **dims}).products:
        counts[product.problem.name] += product.macs // (64 * 32)
    return counts


def test_experts_in_tensors_of_their_own_share_the_tokens_too():
    tensors = [f"blk.{layer}.ffn_up.{expert}" for layer in range(3) for expert in range(8)]
    assert names(tensors, {"expert_used_count": 2}) == {"ffn_up_exps": 3 * 2}


def test_the_projections_around_a_short_convolution_are_products():
    products = ["shortconv.in_proj", "shortconv.out_proj", "altup_unembd_proj"]
    others = ["shortconv.conv", "ssm_conv1d", "ssm_conv1d_q", "per_layer_token_embd"]
    assert names(f"blk.0.{name}" for name in products + others) == dict.fromkeys(products, 1)


def test_layers_that_guess_further_tokens_are_skipped():
    tensors = [f"blk.{layer}.attn_q" for layer in range(3)] + ["blk.2.nextn.embed_tokens"]
    assert names(tensors) == {"attn_q": 2}


def test_an_encoder_runs_once_and_has_no_head():
    encoder = ["token_embd", "enc.blk.0.attn_q"]
    assert names(encoder) == {"enc.attn_q": 1}
    both = [*encoder, "dec.blk.0.cross_attn_k", "dec.blk.0.cross_attn_q"]
    assert names(both, tokens=5, decode=3) == {
        **dict.fromkeys(["enc.attn_q", "dec.cross_attn_k", "dec.cross_attn_q", "output"], 5),
        **dict.fromkeys(["decode-dec.cross_attn_q", "decode-output"], 3),
    }


def test_a_renamed_part_is_not_taken_for_the_whole_model():
    llama(options={"split_max_tensors": 6})
    with pytest.raises(InputError, match=r"split\.count is 3, so it is only a part of a model"):
        read_model(Path("model-00001-of-00003.gguf").rename("mine.gguf"), {"tokens": 1})


def test_an_adapter_is_not_taken_for_its_model():
    tensors = {"blk.0.attn_q.weight.lora_a": ("f16", (8, 32))}
    path = write_gguf("lora.gguf", tensors, purpose="adapter")
    with pytest.raises(InputError, match="it is an adapter, not a model"):
        read_model(path, {"tokens": 1})
