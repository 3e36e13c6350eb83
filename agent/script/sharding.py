"""`shard`: this agent's part of a script's data, as its attack changes it."""

import zlib
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from agent.config import AgentConfig
from agent.script.labels import Labels
from agent.script.samples import Array, Column, Samples, samples_of
from agent.script.whole_data import WholeData
from attacks.context import AttackContext, Traits, Victim
from attacks.registry import ATTACKS, declared_trigger, with_settled_options
from byzmesh.core import BadInput
from byzmesh.core.plugins import own_random_state
from byzmesh.core.streams import spawned_seed, stream
from byzmesh.data.inputs import array_of
from byzmesh.learning.tampering import Tampering
from byzmesh.learning.trigger_fitting import examined_rows, output_of, patch_of
from byzmesh.learning.triggers import StoredTrigger
from byzmesh.runlog.records.script_records import Shard

COMPARED = 64


class _Asked(BaseException):
    """Ends an attack at its call of `ctx.train`, whose arguments it carries."""


class Sharding:
    """Every agent deals the whole data by itself, and keeps its own part."""

    def __init__(self, config: AgentConfig) -> None:
        assert config.script
        self._config, self._script = config, config.script
        self.trigger: StoredTrigger | None = None
        """Fitted to the first data that was dealt."""
        self.has_dealt = self.has_tampered = False
        self.whole_data = WholeData()

    def shard(self, data: tuple[Any, ...], given: Any) -> tuple[Any, Shard]:
        """The part, and what the journal says of it. `given` is the argument `labels`."""
        script, attacker = self._script, self._config.attacker
        trains = attacker is not None and Traits.of(ATTACKS.of(attacker.attack)).trains
        is_column = isinstance(given, str | int)
        samples = samples_of(data, given if is_column else None)
        found = None if is_column else given
        is_iid = script.dealing.partition.name == "iid"
        if found is None and (not is_iid or script.backdoor):
            found = samples.labels()
        if found is None and not is_iid:
            raise BadInput(
                f"The partition {script.dealing.partition.name} splits by label, and shard finds none in this data. "
                "Give labels= one for each sample, or their column's name; or use --partition iid."
            )
        labels = Labels.of(found, samples.size)
        if script.holder is None:
            rows = script.dealing.random_shard(self._config.id, samples.size)
        else:
            rows = script.dealing.shards(labels.strata, len(labels.names), labels.encoded)[script.holder]
        counts = np.bincount(labels.strata[rows], minlength=len(labels.names)).tolist()
        compared = _some_labels(samples, given) if found is None else np.ascontiguousarray(labels.encoded).data
        facts = Shard(samples.size, zlib.crc32(compared), labels.names, counts)
        if (trains or script.backdoor) and (given is not None or found is None):
            # The data may have been dealt by something else than what it is trained on.
            own = samples.labels()
            labels = labels if own is None else Labels.of(own, samples.size)
        if script.backdoor and not self.trigger:
            self.trigger = self._fitted(samples, labels)
        self.has_dealt = True
        self.whole_data.watch(data[0], samples, rows)
        tampering = self._tampering() if trains else None
        if tampering is None:
            return samples.part(rows), facts
        self.has_tampered = True
        seed = spawned_seed(self._config.seed, "poison", self._config.id)
        return samples.changed_part(rows, partial(_changed, tampering, labels, seed), bool(tampering.poison)), facts

    def _fitted(self, samples: Samples, labels: Labels) -> StoredTrigger:
        attack = self._script.backdoor
        assert attack
        if labels.targets.task != "classification":
            raise BadInput(f"The attack {attack.name} needs labels that are classes. Use another --attack.")
        declared = declared_trigger(attack)
        target = output_of(declared.target, labels.names, attack.name)
        if declared.stamp:
            return StoredTrigger(target, attack=with_settled_options(attack))
        rows = range(samples.size)[examined_rows(samples.size)]
        return StoredTrigger(target, patch_of(samples.features(rows), declared.features))

    def _tampering(self) -> Tampering | None:
        """What the attack gives `ctx.train`. It is asked once, on a model of one entry, before there is a real one."""
        config, attacker = self._config, self._config.attacker
        assert attacker

        def train(relabel: Any = None, *, poison: Any = None, quiet: Any = None) -> None:
            raise _Asked(Tampering(relabel, poison, quiet))

        victims = (victim for phase in config.phases for victim in phase.victims)
        victim, zero = next(victims, Victim(config.id, {}, [], 0)), np.zeros(1, np.float32)
        ctx = AttackContext(
            round=attacker.start,
            rounds=config.stated_rounds,
            victim=victim,
            model=zero,
            seen={victim.id: zero},
            state={},
            rule=lambda message: message,
            loss=lambda model: model.sum(),
            train=train,
            make_rng=partial(stream, config.seed, "poison", config.id),
            make_seed=partial(spawned_seed, config.seed, "poison", config.id),
            make_wire=_no_wire,
            own=zero,
            rank=attacker.rank,
            trigger=self.trigger.loaded() if self.trigger else None,
        )
        try:
            ATTACKS.bind(attacker.attack)(ctx)
        except _Asked as asked:
            return self._checked(asked.args[0])
        return None

    def _checked(self, tampering: Tampering) -> Tampering | None:
        attacker = self._config.attacker
        assert attacker
        name = attacker.attack.name
        if tampering.quiet is not None:
            raise BadInput(
                f"With quiet, the attack {name} needs gradients, which a script does not give. Leave it out."
            )
        if not (tampering.relabel or tampering.poison):
            return None
        if attacker.start or attacker.stop is not None:
            raise BadInput(f"The attack {name} changes a script's shard once, so it takes no start or stop.")
        return tampering


def _some_labels(samples: Samples, column: Column) -> bytes:
    """Enough to tell whether agents have the same data, where the partition needs no pass over all of it."""
    rows = np.unique(np.linspace(0, samples.size - 1, COMPARED).astype(np.int64))
    try:
        labels = samples_of((samples.part(rows),), column).labels()
    except BadInput:  # this partition has no need to know which they are
        return b""
    return b"" if labels is None else repr([array_of(each).tolist() for each in labels]).encode()


def _changed(tampering: Tampering, labels: Labels, seed: int, x: Array | None, y: Array) -> tuple[Array | None, Array]:
    if x is None:
        return None, labels.decode(replace(tampering, poison=None).batch(y, labels.encode(y), labels.task, seed)[1], y)
    with own_random_state():
        stamped, changed = tampering.batch(x, labels.encode(y), labels.task, seed)
    return stamped, labels.decode(changed, y)


def _no_wire() -> Any:
    raise BadInput("Under a script, an attack must call ctx.train before it uses ctx.wire.")
