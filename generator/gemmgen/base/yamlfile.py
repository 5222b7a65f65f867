"""YAML and JSON, read with line numbers, within limits, and with every scalar left as text.

Leaving scalars as text keeps YAML 1.1 from turning 010 into 8, 1:30 into 90 or `no` into False:
the key's own parser decides what its value means.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from gemmgen.base import limits
from gemmgen.base.errors import InputError
from gemmgen.base.files import PathLike
from gemmgen.base.text import read_text

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TOO_DEEP = f"nested more than {limits.YAML_DEPTH} deep, which is the limit"
_NULLS = ("", "~", "null", "Null", "NULL")
_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")


@dataclass(frozen=True)
class Node:
    """A scalar (`text`), a list (`items`) or a mapping (`pairs`); null has none of the three."""

    line: int
    text: str | None = None
    items: tuple["Node", ...] | None = None
    pairs: tuple[tuple["Node", "Node"], ...] | None = None
    #: Values below and including this one, with aliases expanded.
    size: int = 1
    #: Levels of lists and mappings, likewise.
    depth: int = 0

    def plain(self) -> Any:
        """The value as strings, None, lists and dicts."""
        if self.items is not None:
            return [item.plain() for item in self.items]
        if self.pairs is not None:
            return {key.text: value.plain() for key, value in self.pairs}
        return self.text


def read_yaml(path: PathLike) -> Node:
    """The one document of a file. An empty file gives a null node."""
    return parse_yaml(path, read_text(path, limits.YAML_BYTES))


def parse_yaml(path: PathLike, text: str) -> Node:
    """As `read_yaml`, from text already read."""
    # YAML has no tabs for indentation, no // comments and no curly quotes, but people's files do.
    text = re.sub(r"(?m)^ *//.*", "", text.expandtabs(2))
    text = re.sub(r"(?<![^\s\[{,:])[‘“][^\n‘’“”\"']*[’”](?![^\s\]},:])", _straighten, text)
    try:
        documents = _Builder(path, yaml.parse(text, _LOADER)).documents()
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_message(path, text, error)) from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None
    if len(documents) > 1:
        raise InputError(f"{path}:{documents[1].line}: a second YAML document; keep one per file")
    return documents[0] if documents else Node(1)


def _straighten(quoted: re.Match[str]) -> str:
    return quoted[0].translate(_STRAIGHT_QUOTES)


def _syntax_message(path: PathLike, text: str, error: yaml.MarkedYAMLError) -> str:
    if error.problem_mark and "nesting depth" in str(error.problem):  # libyaml reads ahead of us
        return f"{path}:{error.problem_mark.line + 1}: {_TOO_DEEP}"
    lines = text.rstrip().split("\n")
    for number, line in enumerate(lines, 1):
        if found := re.fullmatch(r"[ -]*([\w-]+) *(?::(?=\S)|=) *([^#]{1,60}?) *(#.*)?", line):
            return f"{path}:{number}: not valid YAML; write it as '{found[1]}: {found[2]}'"
    # An unclosed quote or bracket, or a missing colon, is noticed only further on.
    started_earlier = error.context and "block" not in error.context
    mark = error.context_mark if started_earlier else error.problem_mark
    number = min(mark.line + 1, len(lines)) if mark else 1
    return (
        f"{path}:{number}: not valid YAML ({error.problem}); "
        f"check the indentation, colons, quotes and brackets at {lines[number - 1].strip()[:60]!r}"
    )


class _Builder:
    """Builds nodes from parser events, refusing deep nesting and alias bombs as it goes."""

    def __init__(self, path: PathLike, events: Iterator[Any]) -> None:
        self.path = path
        self.events = events
        self.anchors: dict[str, Node] = {}
        self.values = 0

    def documents(self) -> list[Node]:
        starts = (event for event in self.events if isinstance(event, yaml.DocumentStartEvent))
        nodes = [self.node(next(self.events), 0) for _ in starts]
        return [node for node in nodes if node != Node(node.line)]

    def node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.fault(line, f"*{event.anchor} refers to no earlier &{event.anchor}")
            node = self.anchors[event.anchor]
            self.count(line, node.size, depth + node.depth)
            return node
        if event.tag and not re.fullmatch(r"tag:yaml.org,2002:(\w+|python/tuple)", event.tag):
            raise self.fault(line, f"the tag {event.tag!r} is not supported; give a plain value")
        if isinstance(event, yaml.ScalarEvent):
            self.count(line, 1, depth)
            node = Node(line, None if not event.style and event.value in _NULLS else event.value)
        else:
            self.count(line, 1, depth + 1)
            node = self.collection(line, isinstance(event, yaml.MappingStartEvent), depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def collection(self, line: int, is_mapping: bool, depth: int) -> Node:
        children = []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            children.append(self.node(event, depth))
        size = 1 + sum(child.size for child in children)
        levels = 1 + max((child.depth for child in children), default=0)
        if is_mapping:
            return Node(line, pairs=self.pairs(children), size=size, depth=levels)
        return Node(line, items=tuple(children), size=size, depth=levels)

    def pairs(self, children: list[Node]) -> tuple[tuple[Node, Node], ...]:
        own: dict[str | None, tuple[Node, Node]] = {}
        merged: dict[str | None, tuple[Node, Node]] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if key.text is None:
                raise self.fault(key.line, "a key must be a plain word")
            if key.text in own:
                raise given_twice(self.path, key.text, own[key.text][0].line, key.line)
            if key.text == "<<":
                for source in value.items or (value,):
                    merged = {pair[0].text: pair for pair in source.pairs or ()} | merged
            else:
                own[key.text] = key, value
        return tuple((merged | own).values())

    def count(self, line: int, values: int, depth: int) -> None:
        self.values += values
        if depth > limits.YAML_DEPTH:
            raise self.fault(line, _TOO_DEEP)
        if self.values > limits.YAML_VALUES:
            raise self.fault(
                line,
                f"more than {limits.YAML_VALUES} values (aliases expanded), which is the limit",
            )

    def fault(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.path}:{line}: {cause}")


def given_twice(path: PathLike, key: str, first: int, second: int) -> InputError:
    return InputError(f"{path}:{second}: {key} is given twice, first on line {first}; keep one")
