"""Each compressor against its formula, and the copies that are kept with them."""

import math
import struct

import numpy as np
import pytest
import torch
from components import EVERY_COMPRESSOR
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from agent.delivery.copies import HEAD, MOST_STEPS, WHOLE, Behind, CopyFormat, Publisher
from agent.transport.wire import Refused
from byzmesh.compressors.codec import packed, packed_places
from byzmesh.compressors.packing import pack, unpack
from byzmesh.compressors.registry import COMPRESSORS
from byzmesh.core.plugins import choose

D = 1000
U = np.random.default_rng(0).standard_normal(D, np.float32)
LOSSY = [name for name in EVERY_COMPRESSOR if name != "none"]
pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")  # as agents do


def codec_of(spec, size=D):
    return COMPRESSORS.bind(choose(COMPRESSORS, spec))(size)


def through(spec, u=U, seed=1):
    """Q(u), and its bytes."""
    codec, q, rng = codec_of(spec, len(u)), np.zeros_like(u), lambda: np.random.default_rng(seed)
    places, values = codec.decode(memoryview(data := codec.encode(u, rng)), rng)
    q[places] = values
    return q, len(data)


def test_top_k():
    q, size = through("top-k:share=0.07")
    assert (q == np.where(abs(U) >= np.sort(abs(U))[-70], U, 0)).all()
    assert size == 70 * 4 + 10 * math.ceil(70 / 8)
    assert through("top-k:share=0.5", np.array([1, -2, -1, 1], np.float32))[0].tolist() == [1, -2, 0, 0]


def test_rand_k():
    (q, size), (other, _) = through("rand-k"), through("rand-k", seed=2)
    assert (np.count_nonzero(q), size, (q[q != 0] == U[q != 0]).all(), (q != other).any()) == (10, 40, True, True)


def test_sign():
    assert through("sign", np.array([3, 0, -1, -0.0], np.float32))[0].tolist() == [1, 1, -1, 1]
    assert through("sign")[1] == 4 + D // 8


@pytest.mark.parametrize("bits", [2, 4, 9, 16])
def test_qsgd(bits):
    (q, size), s, norm = through(f"qsgd:bits={bits}"), 2 ** (bits - 1) - 1, np.linalg.norm(U.astype(float))
    tau, xi = 1 + min(D / s**2, D**0.5 / s), np.random.default_rng(1).random(D)
    np.testing.assert_allclose(q, np.sign(U) * norm / (s * tau) * np.floor(s * abs(U.astype(float)) / norm + xi), 1e-6)
    assert size == 4 + D * bits // 8


def test_bf16_rounds_as_torch_does():
    u = np.r_[U, 1 + 2**-8, 1 + 3 * 2**-8, 1e-40].astype(np.float32)
    q, size = through("bf16", u)
    assert (q.tolist(), size) == (torch.from_numpy(u).bfloat16().tolist(), 2 * len(u))


@pytest.mark.parametrize("spec", LOSSY)
@pytest.mark.parametrize("size", [1, 2, 256, 257, 65_537])
def test_any_size_and_a_vector_of_zeros(spec, size):
    u = np.random.default_rng(size).standard_normal(size, np.float32)
    assert np.linalg.norm(through(spec, u)[0] - u) < np.linalg.norm(u)
    assert not through(spec, 0 * u)[0].any()


@given(arrays(np.float32, st.integers(1, 70), elements=st.sampled_from([0, 1.5, -3]) | st.floats(-8, 8, width=32)))
def test_a_users_result_is_packed_without_loss(q):
    places, values = unpack(memoryview(pack(q)), len(q))
    back = np.zeros_like(q)
    back[places] = values
    assert back.tolist() == q.tolist()


@pytest.mark.parametrize("spec", ["top-k", "sign", "qsgd", "bf16"])
def test_a_users_twin_of_a_built_in_compressor_takes_hardly_more_bytes(spec):
    q, size = through(spec)
    assert len(pack(q)) <= size + 64


def format_of(spec, size=D):
    """Payloads of eight bytes that travel whole, and then a model that starts at 1."""
    start = np.r_[0, 0, np.ones(size)].astype(np.float32)
    return CopyFormat(codec_of(spec, size), {"model": slice(8, 8 + 4 * size)}, start.view(np.uint8).data, seed=0)


def payload(k, size=D):
    return np.random.default_rng(k).standard_normal(size + 2, np.float32).view(np.uint8).data


@pytest.mark.parametrize("spec", LOSSY)
def test_all_copies_have_the_same_bits_whatever_is_lost(spec):
    format, rng = format_of(spec), np.random.default_rng(0)
    publisher, copies = Publisher(format, 3), dict.fromkeys([0.0, 0.3, 0.9, 0.98], format.first)
    for k in range(200):
        usual = len(publisher.advance(k, payload(k)))
        for loss, copy in copies.items():
            message = publisher.message(loss, arrives := rng.random() >= loss)
            assert len(message) <= min(HEAD.size + 8 + 4 * D, 1.2 * usual * (k - copy.version[0]) or math.inf) or (
                k - copy.version[0] > MOST_STEPS
            )
            if arrives:
                copies[loss] = copy = format.apply(copy, message, 3, k)
                assert (copy.version, copy.data.tobytes()) == (publisher.copy.version, publisher.copy.data.tobytes())


def test_a_sender_that_started_again_is_not_taken_for_the_one_before():
    format = format_of("top-k")
    before, again = Publisher(format, 3), Publisher(format, 3)
    copy = format.apply(format.first, before.advance(0, payload(0)), 3, 0)
    again.advance(0, payload(1))
    again.message(7, arrives=True)
    with pytest.raises(Behind):
        format.apply(copy, again.advance(1, payload(2)), 3, 1)
    again.grant(7, 1, HEAD.pack(*copy.version), 2)
    again.advance(2, payload(3))
    copy = format.apply(copy, again.message(7, arrives=True), 3, 2)
    again.grant(7, 1, HEAD.pack(0, 0), 3)  # it was sent before the repair arrived
    usual = again.advance(3, payload(4))
    assert again.message(7, arrives=True) is usual
    assert (format.apply(copy, usual, 3, 3).data == again.copy.data).all()


def message_with(format, q, k=0):
    return memoryview(HEAD.pack(*format.first.version) + bytes(8) + struct.pack("<II", k, len(q)) + q)


def assert_refused_whole(format, message, k, reason):
    copy = format.first._replace(data=format.first.data.copy())
    with pytest.raises(Refused, match=reason):
        format.apply(copy, memoryview(message), 3, k)
    assert (copy.data == format.first.data).all()


def top_two(places, values=(1, 1)):
    return np.array(values, np.float32).tobytes() + packed_places(np.array(places), 5)


@pytest.mark.parametrize(
    ("spec", "q", "reason"),
    [
        ("top-k:share=0.4", top_two([1, 5]), "malformed"),
        ("top-k:share=0.4", top_two([2, 2]), "malformed"),
        ("top-k:share=0.4", top_two([3, 1]), "malformed"),
        ("top-k:share=0.4", top_two([1, 2])[:-1], "malformed"),
        ("top-k:share=0.4", top_two([1, 2]) + b"\0", "malformed"),
        ("top-k:share=0.4", top_two([1, 2], [1, np.nan]), "non-finite"),
        ("rand-k:share=0.4", bytes(12), "malformed"),
        *(("sign", struct.pack("<fB", norm, 0), "malformed") for norm in (-1, math.nan, math.inf)),
        *(("qsgd", struct.pack("<f", norm) + bytes(4), "malformed") for norm in (-1, math.nan, math.inf)),
        ("qsgd", struct.pack("<f", 1) + packed(np.full(5, 15), 4), "malformed"),
        ("bf16", b"\x80\x7f" * 5, "non-finite"),
    ],
)
def test_a_malformed_step_is_refused_whole(spec, q, reason):
    format = format_of(spec, 5)
    assert_refused_whole(format, message_with(format, q), 0, reason)


def test_steps_of_the_wrong_round_too_many_and_finite_ones_that_add_up_to_infinity():
    format, q = format_of("top-k:share=0.4", 5), top_two([1, 2], [3e38, 1])
    assert format.apply(format.first, message_with(format, q), 3, 0).data.view(np.float32)[4] == 2
    zeros = top_two([1, 2], [0, 0])
    many = bytes(message_with(format, zeros)) + b"".join(struct.pack("<II", k, len(q)) + zeros for k in range(1, 70))
    for message, k, reason in [
        (message_with(format, q), 1, "malformed"),
        (many, 69, "malformed"),
        (bytes(message_with(format, q)) + struct.pack("<II", 0, len(q)) + q, 0, "malformed"),
        (bytes(message_with(format, q)) + struct.pack("<II", 1, len(q)) + q, 1, "non-finite"),
        (HEAD.pack(WHOLE, 0) + bytes(27), 0, "malformed"),
    ]:
        assert_refused_whole(format, message, k, reason)


@pytest.mark.parametrize("spec", LOSSY)
@given(at=st.integers(0, 60), cut=st.integers(0, 4), inserted=st.binary(max_size=5))
def test_any_bytes_are_refused_or_give_a_finite_copy(spec, at, cut, inserted):
    format = format_of(spec, 40)
    good = bytes(Publisher(format, 3).advance(0, payload(0, 40)))
    try:
        copy = format.apply(format.first, memoryview(good[:at] + inserted + good[at + cut :]), 3, 0)
    except (Refused, Behind):
        return
    assert (copy.version[0], len(copy.data), np.isfinite(copy.data[8:].view(np.float32)).all()) == (0, 168, True)
