"""Ways to damage a good file. Each takes its bytes and a `random.Random`."""

import re

import onnx
from google.protobuf.message import DecodeError, Message

PIECES = [
    *(bytes([mark]) for mark in b"\n\r\t ,;|\"'#:-.[]{}()&*!<>=/\\%~$+\0\xff"),
    *(word.encode() for word in ("0", "-1", "1e999", "9" * 30, "9" * 5000, "nan", "null", "1,5")),
    *(word.encode() for word in ("[]", "{}", "<<", "---", "²", "٣", "\u2028", "é", "1.000", "0:7")),
    *(word.encode() for word in ("true", "inf", "1e-999", "0x10", "1_0", "\\ud800", "\ufeff", "")),
    *(word.encode() for word in ("1", "2", "3", "64", "65536", "4294967296", "[1]", '{"a": 1}')),
]
NUMBERS = (0, 1, 2, 3, 4, 5, 8, 16, 21, -1, -2, -5, 2**31 - 1, 2**62)


def retyped(data, rng):
    """Cuts, inserts and replaces text: a value in quotes, a word, a line or any few bytes."""
    for _ in range(rng.choice((1, 1, 2, 4))):
        pattern = rng.choice((rb"[\w.]+", rb"[\w.]+", rb'"[^"]*"|\[[^][]*\]', rb".*\n"))
        parts = [match.span() for match in re.finditer(pattern, data)] or [(0, 0)]
        start = rng.randrange(len(data) + 1)
        spans = [(start, start), (start, start + rng.randrange(1, 9)), (start, len(data))]
        start, end = rng.choice([*spans, *[rng.choice(parts)] * 5])
        other = rng.randrange(len(data) + 1)
        copies = [data[other : other + 12], data[slice(*rng.choice(parts))]]
        data = data[:start] + rng.choice([b"", *copies, *rng.sample(PIECES, 4)]) + data[end:]
    return data


def flipped(data, rng):
    """Keeps every length, so that a binary format is often still read to its end."""
    changed = bytearray(data or b"\0")
    for _ in range(rng.choice((1, 1, 2))):
        at = rng.randrange(len(changed))
        changed[at] = rng.choice((0, 1, 2, 3, 127, changed[at] ^ 1 << rng.randrange(8)))
    return bytes(changed)


def rewired(data, rng):
    """Changes one field of an ONNX model, so that the file parses but the graph is wrong."""
    try:
        model = onnx.load_from_string(data)
    except DecodeError:
        return data
    fields = list(_fields(model))
    if not fields:
        return data
    owner, field, value = rng.choice(fields)
    is_list = hasattr(value, "append")
    item = rng.choice(value) if is_list else value
    if rng.random() < 0.15 or (isinstance(item, Message) and not is_list):
        owner.ClearField(field.name)
    elif is_list and (isinstance(item, Message) or rng.random() < 0.4):
        rng.choice((value.append, value.remove))(item)
    else:
        other = _like(item, fields, rng)
        try:
            if is_list:
                value[rng.randrange(len(value))] = other
            else:
                setattr(owner, field.name, other)
        except ValueError:  # it does not fit the field
            pass
    return model.SerializeToString()


def _fields(message):
    for field, value in message.ListFields():
        yield message, field, value
        for item in _items(value):
            if isinstance(item, Message):
                yield from _fields(item)


def _items(value):
    return value if hasattr(value, "append") else [value]


def _like(item, fields, rng):
    if isinstance(item, bytes):
        return rng.choice((flipped(item, rng), item[1:], item * 2, bytes(len(item))))
    if isinstance(item, float):
        return rng.choice((0.0, -1.0, 1e38, float("nan"), float("inf")))
    if isinstance(item, str):
        names = [name for *_, value in fields for name in _items(value) if isinstance(name, str)]
        return rng.choice(["", "other", *names])
    return rng.choice(NUMBERS)
