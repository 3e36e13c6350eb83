"""Cut a plan into one bundle per agent, with secrets that are fresh for each start."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import zmq

from agent.bundle import Brief, Bundle, Network, Peer, Secrets, Training
from agent.catalogue import RULES
from agent.storage import write_record
from agent.transport.shaping import Shape
from attacks.context import Victim
from launcher.addresses import Endpoint
from launcher.components import choose
from launcher.experiment import Experiment
from launcher.linkspec import values_by_edge
from runlog.folder import RunFolder
from runlog.plan import Plan


class Bundler:
    """Without `endpoints`, for agents that share a process, there are no addresses and no secrets."""

    def __init__(self, plan: Plan, first_round: int, endpoints: Mapping[int, Endpoint] | None = None) -> None:
        self._plan, self._first_round, self._endpoints = plan, first_round, endpoints or {}
        self._settings = settings = Experiment(**plan.settings)
        self.run = secrets.token_hex(8)
        self._rendezvous = ""
        self._keys = {n: [key.decode() for key in zmq.curve_keypair()] for n in self._endpoints}
        self._link_secrets: dict[frozenset[int], str] = {}
        self._shapes = {edge: Shape(**values) for edge, values in values_by_edge(settings.link, plan.edges).items()}
        self._rule = choose(RULES, plan.settings["rule"])
        self._training = Training(
            task=plan.data.task,
            model=plan.model,
            schedule=plan.schedule,
            lr=plan.settings["lr"],
            l2=plan.settings["l2"],
            batch_size=settings.batch_size if isinstance(settings.batch_size, int) else None,
            momentum=settings.momentum,
            local_steps=settings.local_steps,
            augment=settings.augment,
            device=settings.device,
            deterministic=settings.deterministic,
            given_start=settings.init is not None,
        )

    def write(self, folder: RunFolder) -> None:
        self._rendezvous = str(folder.agents / f"rendezvous-{self.run}")
        for n in self._plan.present:
            bundle, home = self.bundle(n), folder.home(n)
            if self._settings.transport == "zmq":
                write_record(home.secrets, self.secrets(bundle), mode=0o600)
            write_record(home.bundle, bundle)

    def bundle(self, n: int) -> Bundle:
        seat, settings = self._plan.seats[n], self._settings
        # Attackers never wait for each other, so they need no link between them.
        linked = [m for m in seat.weights if seat.role == "honest" or self._plan.seats[m].role == "honest"]
        return Bundle(
            run=self.run,
            id=n,
            seed=settings.seed,
            first_round=self._first_round,
            rounds=settings.rounds,
            eval_every=settings.eval_every,
            checkpoint_every=settings.checkpoint_every,
            threads=settings.threads,
            training=self._training,
            network=self._network(n),
            rule=self._rule,
            tolerance=seat.tolerance,
            neighbours=[replace(self._peer(m), shape=self._shape(n, m), inbound=self._shape(m, n)) for m in linked],
            weights=[seat.weights[m] for m in linked],
            taps=[self._peer(other.id) for other in self._plan.seats if n in other.tapped],
            brief=Brief(seat.attack, [self._victim(m) for m in linked], seat.tapped) if seat.attack else None,
            diagnostics=settings.diagnostics,
            slot=self._endpoints[n].slot if self._endpoints else self._plan.present.index(n),
        )

    def secrets(self, bundle: Bundle) -> Secrets:
        links = {}
        for other in (*bundle.sources, *(tap.id for tap in bundle.taps)):
            if (pair := frozenset((bundle.id, other))) not in self._link_secrets:
                self._link_secrets[pair] = zmq.curve_keypair()[1].decode()
            links[other] = self._link_secrets[pair]
        return Secrets(self._keys[bundle.id][1], links)

    def _network(self, n: int) -> Network:
        settings = self._settings
        network = Network(
            transport=settings.transport,
            reach=self._plan.reach,
            start_timeout=settings.start_timeout,
            round_timeout=settings.round_timeout,
            shapes=list(set(self._shapes.values())),
            bind=self._endpoints[n].bind if self._endpoints else "",
            encrypt=bool(settings.encrypt),
        )
        if settings.transport in ("zmq", "inproc"):
            return network
        order = [link for link in self._order if n in link]
        return replace(
            network, bind=settings.listen, ranks=self._plan.present, rendezvous=self._rendezvous, order=order
        )

    @cached_property
    def _order(self) -> list[tuple[int, int]]:
        """Honest senders first, in pairings that can run side by side; then attackers, victim by victim."""
        seats, honest = self._plan.seats, set(self._plan.honest)
        links = [(m, seat.id) for seat in seats for m in (*seat.weights, *seat.tapped) if {m, seat.id} & honest]
        return sorted(links, key=lambda link: (0, link[0] ^ link[1], link) if link[0] in honest else (1, link[1], link))

    def _peer(self, m: int) -> Peer:
        return Peer(m, self._endpoints[m].address, self._keys[m][0]) if self._endpoints else Peer(m)

    def _shape(self, sender: int, receiver: int) -> Shape | None:
        """An edge that leads to an omniscient attacker doubles as its tap, and taps are never shaped."""
        if self._plan.seats[receiver].role == "byzantine" and self._settings.knowledge == "omniscient":
            return None
        return self._shapes.get((min(sender, receiver), max(sender, receiver)))

    def _victim(self, n: int) -> Victim:
        seat = self._plan.seats[n]
        byzantine = [m for m in seat.weights if self._plan.seats[m].role == "byzantine"]
        return Victim(n, seat.weights, byzantine, seat.tolerance)
