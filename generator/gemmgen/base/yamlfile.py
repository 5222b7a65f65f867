"""YAML and JSON, read with line numbers, within limits, and with every scalar left as text.

Leaving scalars as text keeps YAML 1.1 from turning 010 into 8, 1:30 into 90 or `no` into False:
the key's own parser decides what its value means.
"""

import json
import re
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import yaml
from yaml.composer import Composer

from gemmgen.base import limits
from gemmgen.base.errors import InputError
from gemmgen.base.files import PathLike
from gemmgen.base.text import read_text

_PARSER: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TOO_DEEP = f"nested more than {limits.YAML_DEPTH} deep, which is the limit"
_TOO_MANY = f"more than {limits.YAML_VALUES} values (aliases expanded), which is the limit"
_PLAIN_TAG = re.compile(r"tag:yaml.org,2002:(\w+|python/tuple)")
_SURROGATES = re.compile(r"(?i)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}")
_NULLS = ("", "~", "null", "Null", "NULL")


class Node(NamedTuple):
    """A scalar (`text`), a list (`items`) or a mapping (`pairs`); null has none of the three."""

    line: int
    text: str | None = None
    items: tuple["Node", ...] | None = None
    pairs: tuple[tuple["Node", "Node"], ...] | None = None

    def plain(self) -> Any:
        """The value as strings, None, lists and dicts."""
        if self.items is not None:
            return [item.plain() for item in self.items]
        if self.pairs is not None:
            return {key.text: value.plain() for key, value in self.pairs}
        return self.text


class _Loader(_PARSER, Composer):  # type: ignore[misc]
    """PyYAML's composer in Python, since deep nesting would overflow the stack of the one in C."""

    check_node, get_node = Composer.check_node, Composer.get_node

    def __init__(self, text: str) -> None:
        _PARSER.__init__(self, text)
        Composer.__init__(self)

    def compose_node(self, parent: Any, index: Any) -> Any:
        if not isinstance(event := self.peek_event(), yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)  # YAML lets an anchor be used again
        return super().compose_node(parent, index)


def read_yaml(path: PathLike) -> Node:
    """The one document of a file. An empty file gives a null node."""
    return parse_yaml(path, read_text(path, limits.YAML_BYTES))


def parse_yaml(path: PathLike, text: str) -> Node:
    """As `read_yaml`, from text already read."""
    text = text.expandtabs(2)
    if str(path).lower().endswith(".json"):  # YAML lacks JSON's surrogate pairs
        text = _SURROGATES.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
    try:
        nodes = [_node(path, root, 0, count(1)) for root in yaml.compose_all(text, _Loader)]
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_message(path, text, error)) from None
    except (yaml.YAMLError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None
    documents = [node for node in nodes if node != Node(node.line)]
    if len(documents) > 1:
        raise InputError(f"{path}:{documents[1].line}: a second YAML document; keep one per file")
    return documents[0] if documents else Node(1)


def _syntax_message(path: PathLike, text: str, error: yaml.MarkedYAMLError) -> str:
    if "nesting depth" in str(error.problem):  # libyaml has a limit of its own
        return f"{path}: {_TOO_DEEP}"
    lines = text.rstrip().split("\n")
    for number, line in enumerate(lines, 1):
        if found := re.fullmatch(r"[ -]*+([\w-]+) *(?::(?=\S)|=) *([^#]{1,60}?) *(#.*)?", line):
            return f"{path}:{number}: not valid YAML; write it as '{found[1]}: {found[2]}'"
    # An unclosed quote or bracket, or a missing colon, is noticed only further on.
    started_earlier = error.context and "block" not in error.context
    mark = error.context_mark if started_earlier else error.problem_mark
    number = min(mark.line + 1, len(lines)) if mark else 1
    return (
        f"{path}:{number}: not valid YAML ({error.problem}); "
        f"check the indentation, colons, quotes and brackets at {lines[number - 1].strip()[:60]!r}"
    )


def _node(path: PathLike, node: yaml.Node, depth: int, counter: Iterator[int]) -> Node:
    """Expands aliases within the limits, which also stops one that refers to itself."""
    line = node.start_mark.line + 1
    if next(counter) > limits.YAML_VALUES:
        raise InputError(f"{path}: {_TOO_MANY}")
    if not _PLAIN_TAG.fullmatch(node.tag):
        raise InputError(
            f"{path}:{line}: the tag {node.tag!r} is not supported; give a plain value"
        )
    if isinstance(node, yaml.ScalarNode):
        return Node(line, None if not node.style and node.value in _NULLS else node.value)
    if depth == limits.YAML_DEPTH:
        raise InputError(f"{path}:{line}: {_TOO_DEEP}")
    if isinstance(node, yaml.SequenceNode):
        return Node(line, items=tuple(_node(path, one, depth + 1, counter) for one in node.value))
    own: dict[str | None, tuple[Node, Node]] = {}
    merged: dict[str | None, tuple[Node, Node]] = {}
    for pair in node.value:
        key, value = (_node(path, one, depth + 1, counter) for one in pair)
        if key.text is None:
            raise InputError(f"{path}:{key.line}: a key must be a plain word")
        if key.text in own:
            raise given_twice(path, key.text, own[key.text][0].line, key.line)
        if key.text == "<<":
            for source in value.items or (value,):
                merged = {pair[0].text: pair for pair in source.pairs or ()} | merged
        else:
            own[key.text] = key, value
    return Node(line, pairs=tuple((merged | own).values()))


def given_twice(path: PathLike, key: str, first: int, second: int) -> InputError:
    return InputError(f"{path}:{second}: {key} is given twice, first on line {first}; keep one")
