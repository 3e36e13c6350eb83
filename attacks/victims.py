"""The attackers' copy of their victims' rule."""

import copy
from collections.abc import Sequence
from typing import Any

from attacks.links import Link
from byzmesh.core import Array, Logbook
from byzmesh.rules.aggregator import Aggregator, Block, Member


class VictimRules:
    """Runs the rule for victims whose inboxes have one shape. An attacker's own batch stands in for its victim's."""

    def __init__(self, aggregator: Aggregator) -> None:
        self._aggregator = aggregator
        self._members: dict[tuple[int, int], Member] = {}
        self.one_at_a_time = aggregator.is_plugin
        """A user's rule has one copy of its globals for each link, so it cannot try several messages in one call."""

    def trial(self, links: Sequence[Link], k: int, field: str, own: Array, inboxes: Array) -> Array:
        """What the victims would make of these inboxes. The rule's state stays as it was."""
        states = [{field: copy.deepcopy(kept) if (kept := state_of(link, field)) else {}} for link in links]
        results = self._run(links, states, k, field, own, inboxes)
        for link, state in zip(links, states, strict=True):
            if state[field]:  # the rule keeps one, so it has to be followed from now on
                link.attacker.victim_states.setdefault(link.victim.id, {}).setdefault(field, {})
        return results

    def follow(self, links: Sequence[Link], k: int, field: str, own: Array, inboxes: Array) -> None:
        """Keep the copies of the rule's state in step with the inboxes that the victims really got."""
        states = [link.attacker.victim_states[link.victim.id] for link in links]
        self._run(links, states, k, field, own, inboxes)

    def _run(
        self, links: Sequence[Link], states: Sequence[dict[str, Any]], k: int, field: str, own: Array, inboxes: Array
    ) -> Array:
        import numpy as np

        members = [self._member(link, state) for link, state in zip(links, states, strict=True)]
        senders = np.array([list(link.victim.weights) for link in links])
        weights = np.array([list(link.victim.weights.values()) for link in links])
        block = Block(members, senders, weights, links[0].victim.tolerance)
        return self._aggregator(block, k, field, own, inboxes)[0]

    def _member(self, link: Link, states: dict[str, Any]) -> Member:
        member = Member(link.victim.id, Logbook(), link.attacker.loss)
        if self.one_at_a_time:
            member = self._members.setdefault((link.attacker.id, link.victim.id), member)
        member.states = states
        return member


def state_of(link: Link, field: str) -> dict[Any, Any] | None:
    """The attacker's copy of what the victim's rule keeps for a field. None unless it has seen the rule keep any."""
    return link.attacker.victim_states.get(link.victim.id, {}).get(field)
