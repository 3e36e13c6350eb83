"""Timeouts, on a scripted clock."""

import pytest

from agent.transport.failures import FailureDetector, TimeoutPolicy
from byzmesh.core.stopwatch import Stopwatch


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def detector(own_seconds=0.001, fixed=None, clock=None):
    timeouts = TimeoutPolicy(fixed, 0, 0)
    timeouts.computed(own_seconds)
    return FailureDetector(range(5), timeouts, clock or Clock())


def given_up_after(peers, beat=None):
    """Seconds until peer 0 is given up, if it beats every second as busy (False) or waiting (True)."""
    for now in range(100_000):
        if beat is not None:
            peers.beat(0, 0, beat, now)
        if peers.expire([0], 0, now):
            return now
    return None


def test_a_fast_model_gives_up_silence_within_seconds_and_a_liar_in_bounded_time():
    assert [given_up_after(detector(), beat) for beat in (None, False, True)] == [6, 21, 101]


def test_a_model_that_takes_a_minute_waits_many_minutes():
    assert [given_up_after(detector(60), beat) for beat in (None, False)] == [601, 2401]


def test_a_fixed_timeout_is_stretched_only_for_those_who_wait_for_others():
    assert [given_up_after(detector(60, fixed=2), beat) for beat in (None, False, True)] == [3, 3, 11]


def test_an_attacker_waits_for_an_honest_agent_that_beats_but_not_for_a_dead_one():
    waits = [
        given_up_after(FailureDetector([0], TimeoutPolicy(None, 0, 0, trusting=True)), beat) for beat in (None, False)
    ]
    assert waits == [6, 3601]


def test_models_for_other_rounds_are_a_sign_of_life_only_while_they_advance():
    peers = detector()
    peers.out_of_time(0, 1, now=5)
    for k in (1, 2):
        peers.out_of_time(1, k, now=5)
    assert peers.expire([0, 1], 0, 5.5) == {0}


@pytest.mark.parametrize(("sources", "cycle", "waited"), [([0, 1], 1000, 999), ([0], 1000, 11), ([0, 1], 4, 11)])
def test_an_agent_that_ran_ahead_waits_while_a_quorum_gains_on_it(sources, cycle, waited):
    peers = detector(fixed=2)
    for now in range(1000):
        for source in sources:
            peers.out_of_time(source, now % cycle, now, behind=True)
        if peers.expire(sources, 0, now, quorum=2):
            break
    assert now == waited


def test_a_silent_peer_is_awaited_again_once_it_speaks():
    peers = detector()
    given_up_after(peers)
    assert not peers.awaited([0], 1)
    peers.beat(0, 0, False, 9)
    assert peers.awaited([0], 1)


def test_a_slow_peer_needs_a_model_to_return_and_stays_out_longer_each_time():
    peers = detector(clock=(clock := Clock()))
    peers.give_up(0, "slow")
    peers.beat(0, 0, False, 0)
    assert not peers.awaited([0], 9)
    for barred in (0, 5, 15):
        clock.now += barred - 1
        peers.out_of_time(0, 1, 0)
        assert not peers.awaited([0], 9)
        clock.now += 1
        peers.out_of_time(0, 1, 0)
        assert peers.awaited([0], 9)
        peers.give_up(0, "slow")


@pytest.mark.parametrize(("neighbours", "b", "believed"), [(5, 0, 900), (5, 2, 30), (5, 9, 10), (1, 0, 1000)])
def test_no_jump_on_one_peers_word(neighbours, b, believed):
    peers = detector()
    for source, k in enumerate([1000, 900, 30, 20, 10]):
        peers.out_of_time(source, k, 0)
    assert peers.reported_round(range(neighbours), b) == believed


def test_the_own_pause_is_not_held_against_peers():
    watch = Stopwatch(0.2, clock := Clock())
    clock.now = 3600
    assert watch.tick() == 0.2
