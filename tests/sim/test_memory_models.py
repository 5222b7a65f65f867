"""The simulated memories keep their stated timing, and each of their checks can fail."""

from dataclasses import replace

import numpy as np
import pytest
from support.axi_master import Master

from gemmgen import InputError, Spec
from gemmgen.sim.cases import footprint
from gemmgen.sim.cases.call import Buffer, CallImage
from gemmgen.sim.rtl.memory import DECERR, SLVERR, memory_model

SPEC = Spec(dtype="int32", pes=4, lanes=4, tile_n=16, tile_m=16, bus_bytes=16)
A, B, C = 0x10000, 0x1_2345_0000, 0x30000
WORD = 16


def make_call(**changes):
    """Rows of A have 32 words and a gap of one; rows of C have 2.5 words and a pitch of 4."""
    rng = np.random.default_rng(0)
    arguments = dict(a=A, b=B, c=C, n=16, k=128, m=10, lda=132, ldb=12, ldc=16, batch=1)
    sizes = {"a": 16 * 33, "b": 128 * 3, "c": 16 * 4}
    buffers = {
        name: Buffer(arguments[name], rng.integers(0, 256, words * WORD, np.uint8))
        for name, words in sizes.items()
    }
    return CallImage({**arguments, **changes}, buffers)


CALL = make_call()


def test_ideal_answers_after_64_cycles_at_a_word_a_cycle_on_every_port():
    master = Master(SPEC, CALL)
    master.address("AR", 0, A, 1)
    master.address("AR", 0, A + WORD, 3)
    master.address("AR", 1, B, 4)
    master.write(C, 2)
    master.run(80)
    assert master.cycles("R", 0) == master.cycles("R", 1) == [64, 65, 66, 67]
    assert [beat.rlast for beat in master.answers("R", 0)] == [1, 0, 0, 1]
    assert (master.cycles("W", 2), master.cycles("B", 2)) == ([0, 1], [65])
    assert np.array_equal(master.read_bytes(1), CALL.buffers["b"].data[: 4 * WORD])
    assert (master.memory.failure, master.memory.in_flight) == (None, "")


def test_ddr_shares_one_word_a_cycle_and_a_burst_costs_at_least_four():
    master = Master(SPEC, CALL, "ddr")
    master.address("AR", 0, A, 1)
    master.address("AR", 1, B, 6)
    master.run(65)
    master.write(C, 2)
    master.run(100)
    assert master.cycles("R", 0) == [64]
    assert master.cycles("R", 1) == [68, 69, 70, 71, 72, 73]
    assert (master.cycles("W", 2), master.cycles("B", 2)) == ([74, 75], [139])


def on_u250(words_per_cycle, **keys):
    """At the clock at which a bank really gives that rate."""
    spec = SPEC.replace(device="u250", bus_bytes=WORD, **keys)
    megabytes = 1000 * spec.board.bank_gbps * spec.board.bank_efficiency
    return spec.replace(clock_mhz=megabytes / WORD / words_per_cycle)


@pytest.mark.parametrize(("banks", "b_starts"), [((0, 1, 2), 64), ((0, 0, 1), 72)])
def test_device_gives_each_bank_its_bandwidth(banks, b_starts):
    master = Master(on_u250(2, banks=banks), CALL, "device")
    master.address("AR", 0, A, 16)
    master.address("AR", 1, B, 2)
    master.run(100)
    assert master.cycles("R", 0) == list(range(64, 80))  # a port is no faster than its clock
    assert master.cycles("R", 1) == [b_starts, b_starts + 1]


def test_device_keeps_32_bursts_of_a_port_open_in_each_direction():
    master = Master(on_u250(4), CALL, "device")
    for _ in range(33):
        master.address("AR", 0, A, 1)
        master.write(C, 1)
    master.run(200)
    assert master.cycles("AR", 0) == [*range(32), master.cycles("R", 0)[0] + 1]
    assert master.cycles("AW", 2) == [*range(32), master.cycles("B", 2)[0] + 1]


def test_device_takes_several_cycles_over_a_word_that_is_wider_than_its_port():
    spec = SPEC.replace(device="kv260", bus_bytes=32, clock_mhz=100)
    master = Master(spec, make_call(lda=128, ldb=16), "device")
    master.address("AR", 0, A, 4)
    master.run(80)
    assert master.cycles("R", 0) == [64, 66, 68, 70]


@pytest.mark.parametrize(("name", "message"), [("device", "no device"), ("fast", "ideal")])
def test_a_memory_that_cannot_be_had_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        memory_model(SPEC, name)


def hostile_run(seed):
    master = Master(SPEC, CALL, "hostile", seed)
    for row in range(4):
        master.address("AR", 0, A + row * 8 * WORD, 8)
        master.address("AR", 1, B + row * 3 * WORD, 3)
        master.write(C + row * 4 * WORD, 2, fill=row)
    while len(master.log) < 4 * (9 + 4 + 4) and master.cycle < 30_000:
        master.run(50)
    return master


def test_hostile_loses_nothing_and_tries_many_orders():
    orders = set()
    for seed in range(12):
        master = hostile_run(seed)
        assert (master.memory.failure, master.memory.in_flight) == (None, "")
        assert np.array_equal(master.read_bytes(0), CALL.buffers["a"].data[: 32 * WORD])
        assert all(np.all(master.c.reshape(16, -1)[row, : 2 * WORD] == row) for row in range(4))
        orders.add(np.sign(master.cycles("W", 2)[0] - master.cycles("AW", 2)[0]))
    assert {-1, 1} <= orders
    assert hostile_run(3).log == hostile_run(3).log != hostile_run(5).log


@pytest.mark.parametrize(("seed", "locked"), [(0, False), (1, True)])
def test_a_stalled_port_locks_the_others_only_on_a_shared_queue(seed, locked):
    master = Master(SPEC, CALL, "hostile", seed)
    master.ready[0] = False
    master.address("AR", 0, A, 1)
    while not master.log:
        master.run(1)
    master.address("AR", 1, B, 1)
    master.run(4000)
    assert bool(master.cycles("R", 1)) != locked


def test_a_write_lands_only_with_its_response():
    master = Master(SPEC, CALL)
    master.address("AW", 2, C, 1)
    master.data([7] * WORD, last=True, strobes=0b0110)
    master.run(64)
    assert np.array_equal(master.c, CALL.buffers["c"].data)
    assert master.memory.in_flight == "gmem2 has 1 write response(s) not yet taken"
    master.run(1)
    assert list(np.flatnonzero(master.c != CALL.buffers["c"].data)) == [1, 2]


def test_an_injected_error_hits_one_burst():
    master = Master(SPEC, CALL)
    master.memory.inject_error(0, write=False, after=1, code=DECERR)
    master.memory.inject_error(2, write=True)
    for index in range(3):
        master.address("AR", 0, A + index * WORD, 1)
    master.write(C, 1)
    master.run(70)
    assert [beat.rresp for beat in master.answers("R", 0)] == [0, DECERR, 0]
    assert [answer.bresp for answer in master.answers("B", 2)] == [SLVERR]
    assert np.array_equal(master.c, CALL.buffers["c"].data)


@pytest.mark.parametrize(
    ("request_", "fields", "message"),
    [
        (("AR", 0, A, 1), {"burst": 2}, "is not an INCR burst"),
        (("AR", 0, A, 1), {"size": 2}, "is not at the full bus width"),
        (("AR", 0, A, 1), {"lock": 1}, "is locked or exclusive"),
        (("AR", 0, A, 1), {"cache": 0}, "has a CACHE other than 3"),
        (("AR", 0, A + 4, 1), {}, "does not start on a bus word"),
        (("AR", 0, A + 4096 - WORD, 2), {}, "crosses a 4 KiB boundary"),
        (("AR", 0, A - WORD, 1), {}, "is outside this port's buffers"),
        (("AR", 0, B, 1), {}, "is outside this port's buffers"),
        (("AR", 1, B % 2**32, 1), {}, "is outside this port's buffers"),
        (("AR", 1, B + 383 * WORD, 2), {}, "runs past the end of b"),
        (("AR", 0, A, 33), {}, "takes a word that holds no element of a"),
        (("AR", 2, C, 1), {}, "is in c, which this call must not read"),
        (("AW", 0, A, 1), {}, "is in a, which this call must not write"),
    ],
)
def test_a_bad_address_fails_the_run(request_, fields, message):
    master = Master(SPEC, CALL)
    master.address(*request_, **fields)
    master.run(1)
    channel, port, address, words = request_
    kind = "read" if channel == "AR" else "write"
    expected = f"gmem{port}: the {kind} of {words} word(s) at {address:#x} {message}"
    assert master.memory.failure == expected


@pytest.mark.parametrize(
    ("word", "beats", "message"),
    [
        (0, [(True, 1), (True, 1)], "WLAST is high on beat 1 of 2"),
        (0, [(False, 1), (False, 1)], "WLAST is low on beat 2 of 2"),
        (2, [(True, 0x1FF)], "a write strobe is set for the byte at 0x30028"),
        (3, [(True, 1)], "a write strobe is set for the byte at 0x30030"),
    ],
)
def test_bad_write_data_fails_the_run_even_ahead_of_its_address(word, beats, message):
    master = Master(SPEC, CALL)
    for last, strobes in beats:
        master.data([0] * WORD, last, strobes)
    master.run(3)
    assert master.memory.failure is None
    master.address("AW", 2, C + word * WORD, len(beats))
    master.run(1)
    assert message in master.memory.failure


def test_valid_must_be_low_after_reset():
    master = Master(SPEC, CALL)
    master.reset()
    master.address("AR", 0, A, 1)
    master.run(1)
    assert "first cycle after reset" in master.memory.failure


@pytest.mark.parametrize("changes", [{"lda": 130}, {"c": C + 4}, {"flags": 1}, {"batch": 0}])
def test_a_refused_or_empty_call_may_touch_nothing(changes):
    master = Master(SPEC, make_call(**changes))
    master.address("AR", 1, B, 1)
    master.run(1)
    assert "outside this port's buffers" in master.memory.failure


@pytest.mark.parametrize(("beta", "readable"), [(0, False), (1 << 31, False), (1, True)])
def test_old_c_is_readable_only_with_a_beta(beta, readable):
    spec = SPEC.replace(dtype="float32", epilogue=["accumulate"])
    assert footprint.operands(spec, make_call(flags=8, beta=beta))["c"].readable == readable


def test_the_bounds_are_those_of_every_element_in_turn():
    rng = np.random.default_rng(1)
    spec = SPEC.replace(dtype="int4", bus_bytes=4)
    buffer = Buffer(A, np.zeros(4 * 40, np.uint8))
    for _ in range(200):
        start, rows, pitch, items, stride = map(int, rng.integers(0, 6, 5))
        operand = footprint.Operand(0, spec.a, A + 4 * start, rows, int(rng.integers(30)))
        operand = replace(operand, pitch=8 * pitch, items=items, stride=16 * stride)
        expected = np.zeros(100, np.uint8)
        for item, row, column in np.ndindex(items, rows, operand.columns):
            word, nibble = divmod(8 * start + item * 16 * stride + row * 8 * pitch + column, 8)
            expected[word] = max(expected[word], nibble // 2 + 1)
        assert np.array_equal(operand.used_bytes(spec, buffer), expected[:40])
