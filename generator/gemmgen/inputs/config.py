"""A Hugging Face config.json, whose sizes are read through the table in families.toml."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from typing import Any

from gemmgen.base import limits
from gemmgen.base.errors import InputError
from gemmgen.base.text import read_text
from gemmgen.base.values import number, show, whole

_MARKS = ("model_type", "architectures", "text_config", "hidden_size", "n_embd", "d_model", "dim")
#: Where a model of several parts keeps its language model.
_TEXT_PARTS = ("text_config", "llm_config", "language_config")
_PLAIN_LAYERS = ("full_attention", "sliding_attention", "chunked_attention")


def load_config(path: str) -> dict[str, Any] | None:
    """The file's keys, unless it is some other JSON, such as a list of problems."""
    text = read_text(path, limits.CONFIG_BYTES)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        if '"model_type"' not in text:
            return None
        raise InputError(f"{path}: not valid JSON: {error}") from None
    is_config = isinstance(document, dict) and any(key in document for key in _MARKS)
    return document if is_config else None


@cache
def table() -> dict[str, Any]:
    import tomllib  # only now, since most commands read no config.json

    return tomllib.loads(resources.files(__package__).joinpath("families.toml").read_text("utf-8"))


def family_of(kind: Any) -> dict[str, Any]:
    """How a `model_type` is built; empty for an unknown one."""
    families = table()["families"]
    family: dict[str, Any]
    family = next((one for one in families.values() if kind in one["types"].split()), {})
    while "like" in family:
        family = families[family["like"]] | {key: family[key] for key in family if key != "like"}
    return dict(family)


@dataclass(frozen=True)
class Part:
    """A transformer, or one of a model's several. Calling it gives one of its family's sizes."""

    place: str
    fields: Mapping[str, Any]
    family: Mapping[str, Any]

    @property
    def kind(self) -> str:
        return str(self.fields["model_type"])

    def __call__(self, size: str, default: int | None = None) -> int:
        source = self.family.get(size, "")
        return source if isinstance(source, int) else self.given(source, default)

    def given(self, keys: str, default: int | None = None) -> int:
        """The whole number under the first of `keys` with a value. Zero asks for the default."""
        key = next((key for key in keys.split() if self.fields.get(key) is not None), None)
        if key is None or (self.fields[key] == 0 and default is not None):
            if default is None:
                raise InputError(f"{self.place}: it needs {' or '.join(keys.split())}")
            return default
        try:
            return int(whole(limits.DIMENSION)(self.fields[key]))
        except ValueError as cause:
            raise self.fault(key, str(cause)) from None

    def has(self, trait: str) -> bool:
        source = self.family.get(trait, False)
        return source if isinstance(source, bool) else any(map(self.fields.get, source.split()))

    def listed(self, key: str) -> list[Any]:
        if not isinstance(value := self.fields.get(key) or [], list):
            raise self.fault(key, "it must be a list")
        return value

    def sides(self, key: str) -> list[int]:
        """A height and a width, given as a list or as one number for both."""
        value = self.fields.get(key)
        pair = value if isinstance(value, list) and len(value) == 2 else [value] * 2
        return [replace(self, fields={key: side}).given(key) for side in pair]

    def inner(self) -> int:
        """The size of the feed-forward."""
        ratio = self.family.get("ratio")
        if ratio is None:
            return self("inner")
        factor = number(self.fields.get(ratio, ratio))
        if factor is None or not 1 <= factor * self("width") <= limits.DIMENSION:
            raise self.fault(ratio, "it must be a number above 0")
        size = int(factor * self("width"))
        if self.has("gated"):  # DINOv2 keeps the count of weights, to a multiple of 8
            size = 8 * math.ceil(size * 2 // 3 / 8)
        return self("inner", size)

    def share(self, total: int, parts: int, what: str) -> int:
        if total % parts:
            raise InputError(f"{self.place}: {what}, but {parts} does not divide {total}")
        return total // parts

    def fault(self, key: str, cause: str) -> InputError:
        return InputError(f"{self.place}: {key} is {show(self.fields[key])}, but {cause}")


def find_parts(path: str, config: Mapping[str, Any]) -> tuple[list[Part], list[str]]:
    """The transformers to time, and the keys of the model's parts that are left out."""
    kind = config.get("model_type")
    if kind in ("clip", "siglip"):  # a text encoder and an image encoder, side by side
        towers = {f"{side}_config": f"{kind}_{side}_model" for side in ("text", "vision")}
        return [_nested(path, config, key, tower) for key, tower in towers.items()], []
    others = [key for key in ("vision_config", "audio_config") if config.get(key)]
    key = next((key for key in _TEXT_PARTS if isinstance(config.get(key), dict)), None)
    if key is not None:
        text = _nested(path, config, key, config[key].get("model_type") or f"{kind}_text")
        if "decoder" in text.family["stack"]:  # a text encoder is only a small part of its model
            return [text], others
    return [_part(path, config)], others


def _nested(path: str, config: Mapping[str, Any], key: str, kind: Any) -> Part:
    own = config.get(key) or {}
    if not isinstance(own, dict):
        raise InputError(f"{path}: {key} is {show(own)}, but it must hold keys")
    nested = table()["nested"]
    usual = dict(zip(nested["columns"].split(), nested.get(str(kind), ()), strict=False))
    return _part(f"{path}: {key}", {**usual, **own, "model_type": kind})


def _part(place: str, config: Mapping[str, Any]) -> Part:
    kind = config.get("model_type")
    if not (family := family_of(kind)):
        raise InputError(
            f"{place}: model_type is {'missing' if kind is None else show(kind)}, but the layers "
            "of such a model are not known here; export it to ONNX"
        )
    fields = {**table()["defaults"].get(kind, {}), **config}
    if kind in ("falcon", "gpt_bigcode") and not fields.get("new_decoder_architecture"):
        family["kv_heads"] = 1 if fields["multi_query"] else ""
    if "feed_forward_proj" in fields:
        family["gated"] = str(fields["feed_forward_proj"]).startswith("gated")
    if "feed_forward_type" in fields:  # Jina's models call themselves bert
        family["gated"] = str(fields["feed_forward_type"]).endswith("glu")
    part = Part(place, fields, family)
    if "num_key_value_heads" not in config and part("heads") % part("kv_heads", 1):
        part = replace(part, fields={**fields, "num_key_value_heads": None})
    unusual = [key for key in ("add_cross_attention", "pruned_heads") if fields.get(key)]
    if any(layer not in _PLAIN_LAYERS for layer in part.listed("layer_types")):
        unusual.append("layer_types")
    counts = ("inner_group_num", "moe_layer_freq", "moe_layer_interval")
    unusual += [key for key in counts if part.given(key, 1) != 1]
    if fields.get("moe_layer_end_index", -1) not in (-1, part("layers") - 1):
        unusual.append("moe_layer_end_index")
    if kind == "mpt" and re.search("multiquery|grouped_query", str(fields.get("attn_config"))):
        unusual.append("attn_config")
    if unusual:
        raise part.fault(unusual[0], "such layers are not known here; export the model to ONNX")
    return part
