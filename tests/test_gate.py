"""One real agent's links, against hand-driven sockets."""

import json
import stat
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
import torch
import zmq
from harness import ENDLESS, flags, until
from mesh import mesh

from agent.transport import wire
from agent.transport.zeromq import auth
from agent.transport.zeromq.transport import ZmqTransport

OWN = torch.full((4,), -7.0)


class Scene:
    """Agent 0 is real. The test speaks for its neighbour 1, and for strangers."""

    def __init__(self, stack, encrypt):
        (config, secrets), (other, self.keys) = stack.enter_context(mesh(agents=2, encrypt=encrypt, round_timeout=30))
        self.run, self.target, self.encrypt = config.run, other.peers[0], encrypt
        self.links = ZmqTransport(config, torch.zeros(4), secrets)
        self.links._detector.give_up(1, "silent")
        self.context, self.sockets = zmq.Context(), []
        stack.callback(self.close)
        self.neighbour = self.dial(self.keys.links[0])
        self.neighbour.send(wire.encode(self.run, 1, 0, wire.BUSY))
        self.links.open(0)

    def dial(self, secret):
        self.sockets.append(auth.dial(self.context, self.target, 1, secret, self.encrypt))
        self.sockets[-1].sndtimeo = 30_000
        self.sockets[-1].connect(self.target.address)
        return self.sockets[-1]

    def frame(self, k, value, sender=1, run=None):
        return wire.encode(run or self.run, sender, k, wire.MESSAGE, np.full(4, value, np.float32))

    def receive(self, k):
        return self.links.receive(k, OWN)[0].tolist()

    def close(self):
        self.context.destroy(linger=0)
        self.links._detector.give_up(1, "silent")
        self.links.close()


@pytest.fixture(params=[False, True], ids=["plain", "curve"])
def scene(request):
    with ExitStack() as stack:
        yield Scene(stack, request.param)


def test_a_stranger_changes_nothing(scene):
    with mesh(agents=2) as other_run:
        wrong_secret = scene.dial(other_run[1][1].links[0])
    scene.sockets.append(no_login := scene.context.socket(zmq.PUSH))
    no_login.connect(scene.target.address)
    no_login.send(scene.frame(0, 666))
    until(lambda: scene.links.counters.refused_logins)
    with pytest.raises(zmq.Again):
        wrong_secret.send(scene.frame(0, 666), zmq.NOBLOCK)
    scene.neighbour.send(scene.frame(0, 1))
    assert scene.receive(0) == [[1] * 4]
    assert not scene.links.counters.rejected


def test_each_refusal_is_counted_and_nothing_is_half_applied(scene):
    scene.neighbour.send(scene.frame(0, 666)[:-4])
    scene.neighbour.send(scene.frame(0, 666, sender=0))
    scene.neighbour.send(scene.frame(0, 666, run="another run"))
    scene.neighbour.send(scene.frame(2**60, 666))
    scene.neighbour.send_multipart([scene.frame(0, 666), scene.frame(0, 666)])
    scene.neighbour.send(b"\x03abc")
    scene.neighbour.send(wire.encode(scene.run, 1, 1, wire.BUSY))  # so round 0 will not come
    assert scene.receive(0) == [[-7] * 4]
    scene.neighbour.send(scene.frame(0, 666))
    scene.neighbour.send(scene.frame(1, 1))
    assert scene.receive(1) == [[1] * 4]
    reasons = ["wrong-size", "spoofed", "wrong-run", "future", "extra-frames", "malformed", "stale"]
    assert scene.links.counters.reasons == {1: dict.fromkeys(reasons, 1)}
    assert (scene.links.counters.rejected, scene.links.counters.missed) == ({1: 2}, {1: 1})


def test_an_early_model_waits_for_its_round(scene):
    scene.neighbour.send(scene.frame(1, 5))
    assert scene.receive(0) == [[-7] * 4]
    assert scene.receive(1) == [[5] * 4]


def test_secrets_stay_in_their_own_files_and_agents_on_loopback(start):
    running = start(*flags(agents=4, topology="ring", byz=1, rounds=ENDLESS, eval_every=500))
    running.reach(1)
    files = sorted(running.folder.glob("agents/*/secrets.json"))
    held = [json.loads(path.read_text()) for path in files]
    assert [stat.S_IMODE(path.stat().st_mode) for path in files] == [0o600] * 4
    shared = [secret for each in held for secret in each["links"].values()]
    assert all(shared.count(secret) == 2 for secret in shared)
    assert held[0]["links"]["1"] == held[1]["links"]["0"] != held[0]["links"]["3"]
    listening = [c for n in range(4) for c in running.agent(n).net_connections() if c.status == psutil.CONN_LISTEN]
    assert [c.laddr.ip for c in listening] == ["127.0.0.1"] * 4
    visible = " ".join(" ".join([*process.cmdline(), *process.environ().values()]) for process in running.family())
    running.process.terminate()
    assert running.wait() == 130
    assert not any(path.exists() for path in files)
    visible += running.output + "".join(p.read_text("latin-1") for p in running.folder.rglob("*") if p.is_file())
    assert not any(secret in visible for secret in shared + [each["identity"] for each in held])
