"""The common start over ZeroMQ, when a socket takes no frame for a while."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from mesh import mesh

from agent.delivery.links import over_links
from agent.transport import wire
from agent.transport.zeromq.transport import ZmqTransport
from byzmesh.runlog.records import Counters

START_SECONDS = 60


def waves_heard(transports):
    """By agent, the lowest wave that its sources had told of when it began."""
    with ThreadPoolExecutor(len(transports)) as pool:
        try:
            list(pool.map(lambda each: each.open(0), transports))
        finally:
            list(pool.map(ZmqTransport.close, transports))
    return [min(each._receiver.waves.get(m, -1) for m in each.sources) for each in transports]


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


def test_an_agent_that_has_begun_is_not_waited_for(transports):
    """It may be an attacker, which sends no message until the others have."""
    last = transports[0].config.network.max_drift
    losing(transports[0], lambda wave: wave >= last - 1)
    assert min(waves_heard(transports)) >= last - 1


def test_a_lost_wave_is_told_again_even_if_the_socket_is_never_quiet(transports):
    first, second = transports
    last, read, told = first.config.network.max_drift, first._receiver.read, []
    first._receiver.read = lambda k: read(k) or True
    losing(first, lambda wave: told.append(wave) or (wave <= 1 and told.count(wave) == 1))
    assert min(waves_heard([first, second])) >= last - 1
