"""Whom each policy waits for, what it uses, and what a liar or a fast sender can do to a mailbox and a link."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.transport.config import NetworkConfig, Phase, TransportConfig
from agent.transport.mailbox import Mailbox
from agent.transport.shaping import IN_FLIGHT, Shape, ThinningLink
from agent.transport.wire import Refused
from launcher.config.timespec import parse_sync

PHASE = Phase(0, dict.fromkeys(range(1, 6), 1 / 6), tolerance=2)


def mailbox(sync, *sent):
    """Agent 0's, in a run of 1,000 rounds. `sent` has the rounds of agent 1, 2 and so on."""
    policy = parse_sync(sync)[1]
    network = NetworkConfig("zmq", 4, 1.0, policy=policy, window=policy.window())
    box = Mailbox(TransportConfig("run", 0, 0, 1000, network, [], [PHASE], 4, False, True))
    for sender, rounds in enumerate(sent, start=1):
        for k in rounds:
            box.put(sender, k, b"data", now=float(k))
    return box


@pytest.mark.parametrize(
    ("sync", "sent", "awaited", "used"),
    [
        ("full", [[10], [10], [10], [10], [9]], {5}, {1: 10, 2: 10, 3: 10, 4: 10}),
        ("quorum", [[10], [10], [9], [9], []], {3, 4, 5}, {1: 10, 2: 10}),
        ("quorum", [[10], [10, 11], [10], [9], []], set(), {1: 10, 2: 10, 3: 10}),
        ("quorum:missing=1", [[10], [10], [10], [9], [11]], {4}, {1: 10, 2: 10, 3: 10}),
        ("stale:rounds=2", [[8], [9], [10], [9, 11], [7]], {5}, {1: 8, 2: 9, 3: 10, 4: 9}),
        ("stale:rounds=2", [[8], [8], [8], [8], [7, 11]], set(), {1: 8, 2: 8, 3: 8, 4: 8}),
        ("async", [[1], [9, 30], []], set(), {1: 1, 2: 30}),
    ],
)
def test_round_ten(sync, sent, awaited, used):
    box = mailbox(sync, *sent)
    assert box.wait(10, PHASE).sources == awaited
    assert {m: letter.round for m, letter in box.take(10, PHASE).items()} == used


@pytest.mark.parametrize(
    ("sync", "sender", "claimed", "reason"),
    [
        ("full", 1, 9, "stale"),
        ("full", 1, 12, "future"),
        ("full", 6, 10, "unlinked"),
        ("async", 1, 1000, "future"),
        ("async", 6, 10, "unlinked"),
    ],
)
def test_what_no_sender_can_have_sent_in_round_ten_is_refused(sync, sender, claimed, reason):
    box = mailbox(sync)
    for allowed in (10, 11):
        box.check(10, 1, allowed)
    with pytest.raises(Refused, match=reason):
        box.check(10, sender, claimed)


def test_a_lost_message_does_not_count_toward_a_quorum_and_is_not_waited_for():
    box = mailbox("quorum", [10], [10])
    box.put(3, 10, None, 0)
    assert box.wait(10, PHASE).sources == {4, 5}


@pytest.mark.parametrize("sync", ["quorum", "stale:rounds=1"])
@pytest.mark.parametrize(("ahead", "reached"), [([900, 900], 10), ([900, 900, 12], 10), ([900, 900, 50], 50)])
def test_an_agent_jumps_only_as_far_as_most_neighbours_have_got(sync, ahead, reached):
    assert mailbox(sync, *([k] for k in ahead)).catch_up(10, PHASE) == reached


def test_under_async_a_silent_peers_message_expires_unless_it_was_its_last():
    box = mailbox("async", [5], [30], [999])
    assert box.take(40, PHASE, since=2000).keys() == {3}
    assert box.take(40, PHASE, since=20).keys() == {2, 3}


@given(st.sampled_from(["quorum", "stale:rounds=3", "async"]), st.lists(st.integers(0, 999), max_size=60))
def test_whatever_rounds_a_peer_claims_few_of_its_messages_are_held(sync, rounds):
    box, newest = mailbox(sync), -1
    for k in rounds:
        if k > newest:
            box.put(1, newest := k, b"data", 0)
        else:
            with pytest.raises(Refused):
                box.put(1, k, b"data", 0)
    assert len(box._letters[1]) <= parse_sync(sync)[1].window() <= 5


@pytest.mark.parametrize(("shape", "transit"), [(Shape(delay=1.0), 1.0), (Shape(rate=8000), 0.1)])
def test_a_link_that_is_outrun_builds_up_neither_memory_nor_delay(shape, transit):
    link, flying = ThinningLink(shape, 0, 0, 1, room=1), []
    for k in range(5000):
        now = k / 1000
        if link.make_room(now):
            flying.pop()
        flying = [*(due for due in flying if due > now), link.arrival(k, 100, now)]
        assert len(flying) <= IN_FLIGHT + 2
        assert transit - 1e-9 <= flying[-1] - now <= 2 * transit + 1e-9
