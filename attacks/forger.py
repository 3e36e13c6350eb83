"""An attack at work on blocks of links, for all attackers of a process that run it."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from attacks.blocks import AttackBlock, Blockwise, mean
from attacks.context import AttackContext, Traits
from attacks.links import Attacker, Link, Targets, block_size
from attacks.registry import ATTACKS
from attacks.search import SEARCH
from attacks.victims import VictimRules, state_of
from byzmesh.algorithms.messages import Profile
from byzmesh.core import Array, Generator, as_array, as_tensor, computable, namespace
from byzmesh.core.plugins import Choice, Function
from byzmesh.learning.triggers import Trigger
from byzmesh.rules.aggregator import Aggregator

__all__ = ["Attacker", "Forged", "Forger", "Link", "Targets"]


class Forged(NamedTuple):
    """The messages for a block of links."""

    message: dict[str, Array]
    """By field: (G, *shape), in the field's own type. It may lie in the rows that were heard, so only read it."""
    silent: Collection[int] = ()
    """The places of the links that get no message."""


class Forger:
    """Forges every field of the messages of one attack."""

    def __init__(
        self,
        attack: Choice,
        profile: Profile,
        seed: int,
        rounds: int,
        initial: Mapping[str, Array],
        aggregator: Aggregator,
        trigger: Trigger | None,
    ) -> None:
        """`initial` has, for each field and in its own shape and type, what stands in for a value that is not heard."""
        self._choice, self._profile, self._seed, self._rounds, self._trigger = attack, profile, seed, rounds, trigger
        self._initial = {field: as_array(value) for field, value in initial.items()}
        self._flat = {field: computable(value) for field, value in self._initial.items()}
        self._longest = max(self._flat.values(), key=len)
        self._rules = VictimRules(aggregator)
        self._blockwise = Blockwise.of(ATTACKS.of(attack))
        self._sees_all = Traits.of(ATTACKS.of(attack)).sees == "all"
        self._searches = attack.options.get("scale") == SEARCH
        self._attacks: dict[int, Function] = {}
        named = ATTACKS.common_options(attack).get("field")
        self._forged_fields = {named} if named else {each.name for each in profile.fields if not each.mass}
        self.current: Attacker | None = None
        """The attacker for which an attack that takes one link is running, or has raised."""

    def arrange(self, links: Sequence[Link]) -> list[Targets]:
        """Deal the links into blocks of one shape. An attack that takes one link gets them singly, and in order."""
        if self._blockwise is None:
            return [Targets([[link]], self._longest) for link in links]
        by_shape: dict[tuple[int, ...], dict[Hashable, list[Link]]] = defaultdict(lambda: defaultdict(list))
        for link in links:
            group = self._knowledge(link) if self._blockwise.per_victim else link
            by_shape[self._shape(link)][group].append(link)
        blocks = []
        for (heard, *_), by_group in by_shape.items():
            groups, size = list(by_group.values()), block_size(self._longest, heard + 2)
            blocks += [Targets(groups[start : start + size], self._longest) for start in range(0, len(groups), size)]
        return blocks

    def forge(self, targets: Targets, k: int, rows: Mapping[str, Array]) -> Forged:
        """The messages of round k. `rows` has, by field, all values that were heard."""
        message = {}
        for field, like in self._initial.items():
            block = self._block(targets, k, field, rows)
            if field not in self._forged_fields:
                forged = mean(block.honest())
            elif self._blockwise:
                forged = self._attack_of(block.links[0].attacker)(block)
            elif (forged := self._for_one_link(block, rows)) is None:
                return Forged({name: value[None] for name, value in self._initial.items()}, silent=[0])
            if len(forged) < len(targets.links):
                forged = forged[targets.group_index]
            message[field] = _in_form_of(like, forged)
        return Forged(message)

    def follow(self, targets: Targets, k: int, rows: Mapping[str, Array], sent: Forged) -> None:
        """Keep the attackers' copies of their victims' rule in step with what really went out."""
        if not any(link.attacker.victim_states for link in targets.links):
            return
        for field in self._initial:
            block = self._block(targets, k, field, rows)
            messages = computable(as_array(sent.message[field]), leading=1)
            followed = {
                link: block.model[targets.places[link]] if place in sent.silent else messages[place]
                for place, link in enumerate(targets.links)
                if state_of(link, field) is not None
            }
            links, values = list(followed), list(followed.values())
            for batch in block.batches(len(links)):
                block.follow(links[batch], values[batch])

    def _shape(self, link: Link) -> tuple[int, ...]:
        """How many rows stand for the victim's honest neighbours. A search also needs inboxes of one shape."""
        heard = len(link.rows_of(link.neighbours))
        return (heard, len(link.victim.weights), link.victim.tolerance) if self._searches else (heard,)

    def _knowledge(self, link: Link) -> Hashable:
        """The victim, and the rows that its attack sees."""
        others = link.heard if self._sees_all else link.neighbours
        return link.victim.id, link.rows_of([link.victim.id, *link.stand_ins]), link.rows_of(others)

    def _block(self, targets: Targets, k: int, field: str, rows: Mapping[str, Array]) -> AttackBlock:
        return AttackBlock(k, field, targets, rows[field], self._flat[field], self._rules, self._rng)

    def _attack_of(self, attacker: Attacker) -> Function:
        """Each attacker has its own copy of a plug-in's globals."""
        if attacker.id not in self._attacks:
            self._attacks[attacker.id] = ATTACKS.bind(self._choice)
        return self._attacks[attacker.id]

    def _for_one_link(self, block: AttackBlock, rows: Mapping[str, Array]) -> Array | None:
        """The adapter for attacks that take an `AttackContext`: users' own, and those that train or use the wire."""
        (link,), k, field = block.links, block.round, block.field
        attacker = self.current = link.attacker

        def victims_value(other: str) -> Array:
            return self._block(block.targets, k, other, rows).model[0]

        def rule(message: Array) -> Array:
            flat = namespace(block.initial).asarray(as_array(message), dtype=block.initial.dtype)
            return block.rule([link], flat[None])[0]

        ctx = AttackContext(
            round=k,
            rounds=self._rounds,
            victim=link.victim,
            model=block.model[0],
            seen=block.seen(link),
            state=block.state(link),
            rule=rule,
            train=partial(attacker.train, field),
            make_rng=partial(block.rng, link),
            make_wire=partial(attacker.wire, link.victim.id, field, victims_value),
            before=attacker.before(field),
            fiedler=link.fiedler,
            log=attacker.log,
            field=field,
            stand_ins=link.stand_ins,
            own=attacker.untrained(field),
            rank=attacker.rank,
            trigger=self._trigger,
        )
        forged = self._attack_of(attacker)(ctx)
        self.current = None
        return None if forged is None else as_array(forged)[None]

    def _rng(self, link: Link, field: str, k: int) -> Generator:
        from byzmesh.core.streams import field_stream

        return field_stream(self._seed, "attack", self._profile.stream_of(field), link.attacker.id, link.victim.id, k)


def _in_form_of(like: Array, flat: Array) -> Array:
    """Flat rows, each in the shape and type of `like`."""
    if flat.dtype == like.dtype and like.ndim == 1:
        return flat
    return as_array(as_tensor(flat).reshape(len(flat), *like.shape).to(as_tensor(like)))
