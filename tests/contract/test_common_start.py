"""The common start over ZeroMQ, when a socket takes no frame for a while."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from harness import until
from mesh import mesh

from agent.delivery.links import over_links
from agent.transport import wire
from agent.transport.zeromq.transport import ZmqTransport
from byzmesh.runlog.records import Counters

START_SECONDS = 60


def open_all(transports):
    with ThreadPoolExecutor(len(transports)) as pool:
        list(pool.map(lambda each: each.open(0), transports))


def losing(transport, is_lost):
    """What this agent says in passing goes nowhere, if `is_lost(wave)`."""
    config, interject = transport.config, transport._sender.interject

    def unless_lost(frame, receiver):
        wave, kind, _ = wire.decode(memoryview(frame), config.run, config.id, config.size)
        if not (kind == wire.READY and is_lost(wave)):
            interject(frame, receiver)

    transport._sender.interject = unless_lost


@pytest.fixture
def transports():
    with mesh(agents=2, duration="1s", rounds=None, eval_every=None, start_timeout=START_SECONDS) as configs:
        made = []

        def make(secrets, *parts):
            made.append(ZmqTransport(*parts, secrets))
            return made[-1]

        for config, secrets in configs:
            over_links(partial(make, secrets), [config], torch.zeros(3), {config.id: Counters()})
        yield made
        with ThreadPoolExecutor(len(made)) as pool:
            list(pool.map(ZmqTransport.close, made))


def test_the_last_wave_is_never_lost(transports):
    """Its sender may be an attacker, whose first message would tell nothing, since it comes after its victims'."""
    first, second = transports
    last = first.config.network.max_drift
    losing(first, lambda wave: wave == last)
    open_all(transports)
    until(lambda: second._receiver.skim(-1) or second._receiver.waves[0] == last, START_SECONDS)


def test_a_lost_wave_is_told_again_even_if_the_socket_is_never_quiet(transports):
    first, second = transports
    read, told = first._receiver.read, []
    first._receiver.read = lambda k: read(k) or True
    losing(first, lambda wave: told.append(wave) or (wave <= 1 and told.count(wave) == 1))
    open_all(transports)
    assert second._receiver.waves.get(0, -1) >= first.config.network.max_drift - 1
