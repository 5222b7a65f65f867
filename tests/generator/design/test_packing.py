import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmgen_runtime.formats import FORMATS
from gemmgen_runtime.packing import pack_stream, unpack_stream
from gemmgen_runtime.stream import Stream


def test_four_bit_elements_go_low_nibble_first():
    values = np.array([[1, -2, -8, 7]], np.int8)
    data = FORMATS["int4"].pack(values)
    assert data.tolist() == [[0xE1, 0x78]]
    assert FORMATS["int4"].unpack(data).tolist() == values.tolist()
    assert FORMATS["uint4"].unpack(data).tolist() == [[1, 14, 8, 7]]


def test_bus_words_are_dealt_to_the_ports_in_the_order_of_use():
    stream = Stream(4, 2, 2, 8, 0, 0, bus_bytes=4, ports=2)
    columns = np.arange(1, 16, dtype=np.uint8).reshape(5, 3)
    assert pack_stream(stream, {"elements": columns}).tolist() == [
        [1, 2, 4, 5, 3, 0, 6, 0, 13, 14, 0, 0],
        [7, 8, 10, 11, 9, 0, 12, 0, 15, 0, 0, 0],
    ]
    assert stream.pitch(3) == 8


def test_a_word_of_scales_comes_before_the_first_beat_that_needs_it():
    stream = Stream(1, 1, 4, 8, 16, 0, bus_bytes=4, ports=1)
    planes = {
        "elements": np.arange(12, dtype=np.uint8)[None],
        "scales": np.array([[100, 101, 102]], np.uint16),
    }
    assert pack_stream(stream, planes).reshape(-1, 4).tolist() == [
        [100, 0, 101, 0],
        [0, 1, 2, 3],
        [4, 5, 6, 7],
        [102, 0, 0, 0],
        [8, 9, 10, 11],
    ]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.data())
def test_unpacking_gives_back_what_was_packed(data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    width, k_width, bits = pick(1, 2, 8), pick(1, 2, 32), pick(4, 8)
    fields = pick((0, 0), (16, 0), (16, 4))
    stream = Stream(width * pick(1, 3), width, k_width, bits, *fields, pick(4, 64), pick(1, 4))
    lines, k = data.draw(st.integers(0, 30)), data.draw(st.integers(0, 70))
    rng, groups = np.random.default_rng(k), (lines, -(-k // k_width))
    planes = {
        "elements": rng.integers(-8, 8, (lines, k), np.int8),
        "scales": rng.random(groups).astype(np.float16),
        "zeros": rng.integers(0, 16, groups, np.uint8),
    }
    ports = pack_stream(stream, planes)
    assert ports.shape == (stream.ports, stream.words(lines, k) * stream.bus_bytes)
    found = unpack_stream(stream, ports, lines, k, {name: p.dtype for name, p in planes.items()})
    for name in stream.planes:
        np.testing.assert_array_equal(found[name], planes[name])
