import tracemalloc

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.transport import wire

MODEL = np.array([1.5, -2], np.float32).tobytes()
GOOD = wire.encode("run", 3, 7, wire.MESSAGE, MODEL)


def decode(frame, due=0):
    k, kind, payload = wire.decode(memoryview(frame), "run", 3, 8, due)
    return k, kind, bytes(payload)


def framed(*header, payload=b"12345678"):
    packed = msgpack.packb(header)
    return bytes([len(packed)]) + packed + payload


def test_version_1_byte_for_byte():
    assert GOOD.hex() == "09" + "9501a372756e030007" + "0000c03f000000c0"


@given(st.integers(0, 2**63), st.integers(0, 10_000))
def test_round_trip_and_the_header_that_is_due(k, sender):
    frame = wire.encode("0123456789abcdef", sender, k, wire.MESSAGE, MODEL)
    assert frame == framed(1, "0123456789abcdef", sender, wire.MESSAGE, k, payload=MODEL)
    for due in (k, k + 1):
        assert wire.decode(memoryview(frame), "0123456789abcdef", sender, 8, due) == (k, wire.MESSAGE, MODEL)


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (b"", "malformed"),
        (GOOD[:5], "malformed"),
        (b"\x0c" + GOOD[1:10], "malformed"),
        (GOOD[:-1], "wrong-size"),
        (GOOD + b"\0", "wrong-size"),
        (framed(1, "run", 3, wire.BUSY, 7), "wrong-size"),
        (framed(2, "run", 3, 0, 7), "wrong-version"),
        (framed(1, "other", 3, 0, 7), "wrong-run"),
        (framed(1, "run", 4, 0, 7), "spoofed"),
        (framed(1, "run", 3, 0, -1), "malformed"),
        (framed(1, "run", 3, 9, 7), "malformed"),
        (framed(True, "run", 3, 0, 7), "malformed"),
        (framed(1, "run", 3, 0, 7.0), "malformed"),
        (framed(1, "run", 3, 0, msgpack.ExtType(1, b"x")), "malformed"),
    ],
)
@pytest.mark.parametrize("due", [0, 7])
def test_refusals(frame, reason, due):
    with pytest.raises(wire.Refused, match=reason):
        decode(frame, due)


def test_nested_headers_allocate_next_to_nothing():
    tracemalloc.start()
    try:
        for nest in (b"\xdc\xff\xff", b"\xdd\x7f\xff\xff\xff", b"\xdf\x7f\xff\xff\xff", b"\x95"):
            with pytest.raises(wire.Refused):
                decode(b"\x3f" + nest * 3000)
        assert tracemalloc.get_traced_memory()[1] < 200_000
    finally:
        tracemalloc.stop()


@given(st.integers(0, len(GOOD)), st.integers(0, 3), st.binary(max_size=40))
def test_any_bytes_are_refused_or_understood(at, cut, inserted):
    frame = GOOD[:at] + inserted + GOOD[at + cut :]
    try:
        k, kind, payload = decode(frame)
    except wire.Refused:
        return
    assert msgpack.unpackb(frame[1 : 1 + frame[0]]) == [1, "run", 3, kind, k]
    assert len(payload) == (8 if kind == wire.MESSAGE else 0)
