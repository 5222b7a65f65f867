"""A transformer's config.json as a workload."""

import json
from pathlib import Path

import pytest

from gemmgen import InputError, Problem
from gemmgen.commands.explore.model_keys import keys_for
from gemmgen.inputs import read_model, resolve_work
from gemmgen.inputs.config import family_of, table

SIZES = {"hidden_size": 48, "num_hidden_layers": 4, "num_attention_heads": 6, "vocab_size": 101}
BERT = SIZES | {"intermediate_size": 88}
LLAMA = BERT | {"model_type": "llama", "num_key_value_heads": 2, "head_dim": 16}
MIXTRAL = LLAMA | {"model_type": "mixtral", "num_local_experts": 7, "num_experts_per_tok": 3}
QWEN = MIXTRAL | {"moe_intermediate_size": 40, "decoder_sparse_step": 2}
T5 = {"d_model": 48, "d_kv": 10, "d_ff": 88, "num_heads": 6, "vocab_size": 101, "model_type": "t5"}
T5 |= {"num_layers": 4, "num_decoder_layers": 3}
BART = {"d_model": 48, "vocab_size": 101, "encoder_layers": 4, "decoder_layers": 3}
BART |= {"encoder_attention_heads": 6, "decoder_attention_heads": 3}
BART |= {"encoder_ffn_dim": 88, "decoder_ffn_dim": 72}
VIT = BERT | {"image_size": 32, "patch_size": [8, 8]}
DEEPSEEK = BERT | {"n_routed_experts": 8, "num_experts_per_tok": 3, "n_shared_experts": 2}
DEEPSEEK |= {"moe_intermediate_size": 40, "first_k_dense_replace": 1, "kv_lora_rank": 20}
DEEPSEEK |= {"q_lora_rank": 28, "qk_nope_head_dim": 12, "qk_rope_head_dim": 4, "v_head_dim": 10}
DEBERTA = BERT | {"relative_attention": True, "position_buckets": 8, "pos_att_type": "p2c|c2p"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(fields):
    Path("config.json").write_text(json.dumps(fields))
    return "config.json"


def work(fields, **dims):
    return resolve_work(workload=saved(fields), dims=dims)


def macs(fields, **dims):
    return sum(problem.count * problem.macs for problem in work(fields, **dims))


TEXT, PAIR = {"tokens": 5}, {"tokens": 5, "source": 9}
#: What PyTorch's FlopCounterMode counts in the classes of transformers 5.27, for a batch of two.
COUNTED = [
    ("llama", LLAMA, TEXT, 1085280),
    ("albert", BERT | {"embedding_size": 24}, TEXT, 737280),
    ("deberta-v2", DEBERTA | {"conv_kernel_size": 3}, TEXT, 1151232),
    ("modernbert", BERT, TEXT, 894720),
    ("opt", SIZES | {"ffn_dim": 88, "word_embed_proj_dim": 24}, TEXT, 773040),
    ("falcon", SIZES | {"ffn_hidden_size": 88, "num_kv_heads": 2}, TEXT, 620640),
    ("mixtral", MIXTRAL, TEXT, 2112480),
    ("qwen2_moe", QWEN | {"shared_expert_intermediate_size": 56, "head_dim": None}, TEXT, 1081440),
    ("qwen3_moe", QWEN | {"mlp_only_layers": [0, 1], "head_dim": None}, TEXT, 869760),
    ("deepseek_v3", DEEPSEEK, TEXT, 1510080),
    ("t5", T5, PAIR, 2697216),
    ("mt5", T5, PAIR, 3128064),
    ("bart", BART, PAIR, 2293728),
    ("whisper", BART | {"max_source_positions": 9}, TEXT, 2832864),
    ("vit", VIT, {}, 2919168),
    ("deit", VIT, {}, 3087360),
    ("dinov2", VIT | {"use_swiglu_ffn": True}, {}, 4276992),
]


@pytest.mark.parametrize(("kind", "fields", "dims", "count"), COUNTED, ids=[c[0] for c in COUNTED])
def test_the_work_is_what_pytorch_counts(kind, fields, dims, count):
    assert macs(fields | {"model_type": kind}, batch=2, **dims) == count


def test_each_model_type_has_one_family():
    kinds = [kind for family in table()["families"].values() for kind in family["types"].split()]
    assert len(kinds) == len(set(kinds))
    assert all(family_of(kind)["stack"] for kind in kinds)
    assert {*table()["defaults"], *table()["nested"]} - {"columns"} <= set(kinds)


def test_tokens_are_dealt_evenly_among_the_experts():
    def down(tokens):
        return [(p.n, p.count) for p in work(MIXTRAL, tokens=tokens) if p.name == "expert-down"]

    assert down(1) == [(1, 3 * 4)]
    assert down(10) == [(5, 2 * 4), (4, 5 * 4)]


def test_a_later_step_of_decoding_leaves_the_encoder_out():
    step = work(T5, tokens=1, context=7, source=30)
    assert {problem.n for problem in step} == {1}
    assert Problem(1, 10, 30, "NN", 6, 3, "cross-scores") in step


def test_only_a_model_that_predicts_tokens_has_a_head():
    judge = LLAMA | {"architectures": ["LlamaForSequenceClassification"]}
    assert macs(LLAMA, tokens=1) - macs(judge, tokens=1) == 48 * 101
    encoder = work(T5 | {"architectures": ["T5EncoderModel"]}, tokens=3)
    assert {problem.count % 4 for problem in encoder} == {0}


def test_a_text_config_takes_the_sizes_that_it_leaves_out_from_its_type():
    text = {"model_type": "llama", "vocab_size": 32064}
    llava = {"model_type": "llava", "text_config": text, "vision_config": {"patch_size": 14}}
    with pytest.warns(UserWarning, match="only the language model is timed, without vision_config"):
        step = work(llava, tokens=1)
    assert Problem(1, 11008, 4096, count=32, name="down") in step
    assert Problem(1, 4096, 32064, name="head") in step


def test_both_towers_of_clip():
    both = work({"model_type": "clip", "vision_config": {"patch_size": 16}}, tokens=77)
    assert Problem(77, 2048, 512, count=12, name="down") in both
    assert Problem(197, 3072, 768, count=12, name="vision-down") in both


def test_json_as_python_writes_it():
    labels = {index: f"{index:080} \U0001f642" for index in range(20_000)}
    odd = {"id2label": labels, "clip": float("inf"), "x": float("nan"), "": [[[[]]]]}
    assert work(LLAMA | odd, tokens=2) == work(LLAMA, tokens=2)
    Path("c.json").write_text(json.dumps(LLAMA | {"a": "＂\x7f"}, ensure_ascii=False), "utf-16")
    assert resolve_work(workload="c.json", dims={"tokens": 2}) == work(LLAMA, tokens=2)
    Path("c.json").write_text('{"model_type": "llama",\n"a" 1}')
    with pytest.raises(InputError, match=r"c.json: not valid JSON: .* line 2"):
        resolve_work(workload="c.json")


def compressed(**weights):
    return {"quant_method": "compressed-tensors", "config_groups": {"a": {"weights": weights}}}


def formats(settings):
    model = read_model(saved(LLAMA | {"quantization_config": settings}), {"tokens": 1})
    keys = keys_for(model, {})
    return keys["dtype"], keys["b_dtype"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("settings", "a", "b"),
    [
        ({"quant_method": "gptq", "bits": 4, "group_size": -1}, "nbits8", "nbits4"),
        ({"quant_method": "gptq", "bits": 8, "group_size": 128}, "nbits8", "nbits8"),
        ({"quant_method": "awq", "w_bit": 4, "q_group_size": 128}, "nbits8", "nbits4"),
        ({"quant_method": "bitsandbytes", "load_in_8bit": True}, "int8", "int8"),
        ({"quant_method": "fp8"}, "float8_e4m3fn", "float8_e4m3fn"),
        ({"quant_method": "mxfp4"}, "mxfp8", "mxfp4"),
        (compressed(type="int", num_bits=4, group_size=128), "nbits8", "nbits4"),
        (compressed(type="int", num_bits=8, strategy="channel"), "int8", "int8"),
        (compressed(type="float", num_bits=4, group_size=16), "nvfp4", "nvfp4"),
    ],
)
def test_the_formats_follow_the_checkpoint(settings, a, b):
    assert formats(settings) == (a, b)


@pytest.mark.parametrize(
    ("settings", "b"),
    [
        ({"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}, "nbits4"),
        ({"quant_method": "gptq", "bits": 3}, "nbits4"),
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, "mxfp8"),
        ({"quant_method": "aqlm"}, "float32"),
    ],
)
def test_a_format_that_is_only_near_is_named(settings, b):
    with pytest.warns(UserWarning, match=f"so they count as {b};"):
        assert formats(settings)[1] == b


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model_type": "mamba"}, "model_type is 'mamba', but the layers of such a model are not"),
        ({"layer_types": ["linear_attention"]}, "layer_types is .linear_attention., but such"),
        ({"add_cross_attention": True}, "add_cross_attention is True, but such layers"),
        ({"num_experts_per_tok": 8}, "each token takes 8 experts, of only 7"),
        ({"num_local_experts": None}, "it needs num_local_experts or num_experts"),
        ({"intermediate_size": [1, 2]}, r"intermediate_size is \[1, 2\], but it must be a whole"),
    ],
)
def test_what_cannot_be_counted_is_refused(fields, message):
    with pytest.raises(InputError, match=message):
        work(MIXTRAL | fields, tokens=1)


@pytest.mark.parametrize("name", ["LlamaModel", "Qwen3Model", "Gemma3TextModel"])
def test_an_embedding_model_has_no_head(name):
    with pytest.warns(UserWarning, match=f"{name} has no output head"):
        bare = macs(LLAMA | {"architectures": [name]}, tokens=1)
    assert macs(LLAMA, tokens=1) - bare == 48 * 101


@pytest.mark.parametrize(
    "fields",
    [
        LLAMA | {"architectures": ["GPT2LMHeadModel"]},
        LLAMA | {"architectures": ["GPT2DoubleHeadsModel"]},
        {
            "model_type": "internvl_chat",
            "architectures": ["InternVLChatModel"],
            "llm_config": LLAMA,
        },
        BART
        | {
            "model_type": "marian",
            "architectures": ["MarianMTModel"],
            "vocab_size": 7,
            "decoder_vocab_size": 101,
        },
    ],
)
def test_other_classes_named_model_keep_their_head(fields):
    assert Problem(1, 48, 101, name="head") in work(fields, tokens=1)


def test_half_of_an_encoder_decoder_is_not_taken_for_the_whole():
    tagger, encoder = (
        {"architectures": [x]} for x in ("T5ForTokenClassification", "T5EncoderModel")
    )
    assert work(T5 | tagger, tokens=3) == work(T5 | encoder, tokens=3)
    for name in ("WhisperForAudioClassification", "WhisperForCausalLM"):
        with pytest.raises(InputError, match=f"{name}., but that is only half"):
            work(BART | {"model_type": "whisper", "architectures": [name]}, tokens=3)


@pytest.mark.parametrize(("name", "matrices"), [("geglu", 3), ("original", 2)])
def test_a_bert_with_a_gate(name, matrices):
    jina = BERT | {"model_type": "bert", "feed_forward_type": name}
    assert macs(jina, tokens=1) == 4 * (4 * 48 * 48 + 2 * 48 + matrices * 48 * 88)


@pytest.mark.parametrize(
    ("kind", "meant"),
    [
        ("gemma", {"num_key_value_heads": 16, "head_dim": 256}),
        ("mistral", {"num_key_value_heads": 8, "head_dim": 3}),
        ("qwen3", {"num_key_value_heads": 16, "head_dim": 128}),  # its usual 32 are too many
        ("glm4_moe", {"num_key_value_heads": 8, "n_shared_experts": 1, "first_k_dense_replace": 1}),
        ("electra", {"embedding_size": 128}),
    ],
)
def test_a_key_that_is_left_out_has_the_value_that_transformers_gives_it(kind, meant):
    fields = BERT | {"model_type": kind, "num_attention_heads": 16, "n_routed_experts": 4}
    fields |= {"num_experts_per_tok": 2, "moe_intermediate_size": 40}
    assert work(fields, tokens=2) == work(fields | meant, tokens=2)
